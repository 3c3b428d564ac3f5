// What the page knows, and when it is painted again.

export const app = {
  graph: null, // That of the open thread
  threads: [],
  listed: 50,
  view: null, // The open thread
  offline: null,
};

let painters = null;
let frame = 0;
let isStale = false;

export function paintWith(everything, onlyDrafts) {
  painters = { everything, onlyDrafts };
}

/** A token changes only the drafts, so a long thread streams as smoothly as a short one. */
export function render({ onlyDrafts = false } = {}) {
  isStale ||= !onlyDrafts;
  frame ||= requestAnimationFrame(() => {
    const paint = isStale ? painters.everything : painters.onlyDrafts;
    frame = 0;
    isStale = false;
    paint(app.view);
  });
}

export function newView(id) {
  return {
    id: id || Array.from(crypto.getRandomValues(new Uint32Array(2)), (number) => number.toString(36)).join(""),
    isLoading: Boolean(id),
    leaving: new AbortController(),
    // As the server has it
    summary: null,
    thread: null,
    entries: [],
    mark: "",
    // From a live run's events
    isWatching: false,
    drafts: new Map(),
    active: new Map(),
    progress: null,
    failure: null,
    // What the reader has done, and has been told
    chosenGraph: null,
    selected: null,
    folds: new Map(),
    editing: null,
    isSettling: false,
    problem: null,
    // For `refresh`
    rested: Promise.resolve(),
    queued: null,
  };
}

export const statusOf = ({ isWatching, thread }) => (isWatching ? "running" : (thread?.status ?? ""));
export const isChat = () => app.graph?.input_keys.includes("messages") ?? true;
export const linkTo = (id) => `#${new URLSearchParams({ thread: id })}`;
