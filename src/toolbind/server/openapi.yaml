openapi: 3.1.0
info:
  title: toolbind
  description: Run graphs on threads, answer their interrupts, and read what their models were sent.
security: [{token: []}, {key: []}]

paths:
  /health:
    get:
      operationId: health
      summary: Whether the server takes runs and can read its database
      security: []
      responses:
        "200":
          description: It does.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
        default: &error {$ref: "#/components/responses/Error"}
  /ok:
    get:
      operationId: ok
      summary: The same, for LangGraph's clients
      security: []
      responses:
        "200": {description: It does., content: {application/json: {schema: {type: object, required: [ok]}}}}
        default: *error
  /info:
    get:
      operationId: info
      summary: The server's version, and what it implements
      security: []
      responses:
        "200": {description: Those., content: {application/json: {schema: {type: object, required: [version, flags]}}}}
        default: *error
  /api/openapi.json:
    get:
      operationId: openapi
      summary: This document
      responses:
        "200": {description: The document., content: {application/json: {schema: {type: object}}}}
        default: *error
  /api/graph:
    get:
      operationId: describe_graph
      summary: A graph's name, input and picture
      parameters: [{name: id, in: query, schema: {type: string}, description: The default is the first graph.}]
      responses:
        "200": {description: The graph., content: {application/json: {schema: {$ref: "#/components/schemas/Graph"}}}}
        default: *error
  /api/threads:
    get:
      operationId: list_threads
      summary: The threads, the most recently used first
      parameters: [{name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}]
      responses:
        "200":
          description: The threads.
          content:
            application/json:
              schema:
                type: object
                required: [threads]
                properties: {threads: {type: array, items: {$ref: "#/components/schemas/Summary"}}}
        default: *error
  /api/threads/{id}:
    parameters: [&id {$ref: "#/components/parameters/id"}]
    get:
      operationId: get_thread
      summary: A thread as it stands
      parameters: [&since {$ref: "#/components/parameters/since"}]
      responses:
        "200":
          description: The thread.
          content: {application/json: &thread {schema: {$ref: "#/components/schemas/Thread"}}}
        default: *error
    patch:
      operationId: rename_thread
      summary: Give a thread a title. An empty one brings back the start of its first message
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [title], properties: {title: {type: string, maxLength: 100}}}
      responses:
        "200": &summary
          description: The thread's summary.
          content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}
        default: *error
    delete:
      operationId: delete_thread
      summary: Remove a thread and its timeline for good
      responses:
        "204": {description: "It is gone, or never was."}
        default: *error
  /api/threads/{id}/summary:
    parameters: [*id]
    get:
      operationId: get_summary
      summary: A thread as the list has it
      responses: {"200": *summary, default: *error}
  /api/threads/{id}/runs:
    parameters: [*id]
    post:
      operationId: start_run
      summary: Run the graph until it ends or pauses
      description: The first input creates the thread. A run waits its turn, and goes on if the client disconnects.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
      responses:
        "200":
          description: The thread after the run, or the run's events if the Accept header asks for them.
          content:
            application/json: *thread
            text/event-stream: &events {schema: {$ref: "#/components/schemas/Events"}}
        "202":
          description: The input is queued, since the thread waits for an answer. The thread, or its `end` event.
          content: {application/json: *thread, text/event-stream: *events}
        default: *error
  /api/threads/{id}/events:
    parameters: [*id]
    get:
      operationId: follow_run
      summary: The live run's events from its first, or only `end` if nothing runs
      responses:
        "200": {description: The events., content: {text/event-stream: *events}}
        default: *error
  /api/threads/{id}/cancel:
    parameters: [*id]
    post:
      operationId: cancel_run
      summary: Stop the live run, and keep its finished steps
      responses:
        "200": {description: The thread after the run stopped., content: {application/json: *thread}}
        default: *error
  /api/threads/{id}/timeline:
    parameters: [*id]
    get:
      operationId: get_timeline
      summary: The thread's model and tool calls, oldest first
      parameters: [*since]
      responses:
        "200":
          description: The calls.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
                  skipped: &skipped {type: integer, description: How many leading items were left out.}
                  mark: &mark {type: string, description: The next read's `since`.}
        default: *error
  /api/threads/{id}/requests/{entry}:
    parameters: [*id, &entry {$ref: "#/components/parameters/entry"}]
    get:
      operationId: get_request
      summary: The exact bytes that a model call sent
      responses:
        "200": {description: The request's body., content: {application/json: {schema: {type: object}}}}
        default: *error
  /api/threads/{id}/turns/{entry}:
    parameters: [*id, *entry]
    get:
      operationId: get_turn
      summary: What a model call asked, in no protocol's shape, and the models that it can be tried on
      responses:
        "200": {description: The turn., content: {application/json: {schema: {$ref: "#/components/schemas/Turn"}}}}
        default: *error
  /api/threads/{id}/turns/{entry}/trials:
    parameters: [*id, *entry]
    post:
      operationId: try_turn
      summary: Send the turn again, with changes. No tool runs, and the thread does not change
      requestBody: {required: true, content: {application/json: {schema: &changes {$ref: "#/components/schemas/Changes"}}}}
      responses:
        "200":
          description: The reply, or why there was none.
          content: {application/json: {schema: {$ref: "#/components/schemas/Trial"}}}
        default: *error
  /api/threads/{id}/turns/{entry}/cases:
    parameters: [*id, *entry]
    post:
      operationId: save_case
      summary: Make the turn a case for `toolbind eval`, and add it to the server's file of cases if it has one
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [*changes]
              required: [expect]
              properties: {expect: {type: array, items: {type: object, required: [name]}}}
      responses:
        "200":
          description: The case, and the command that runs the file, which is null if nothing was saved.
          content: {application/json: {schema: {type: object, required: [case, command]}}}
        default: *error

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    key: {type: apiKey, in: header, name: x-api-key}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string, minLength: 1, maxLength: 500}}
    entry: {name: entry, in: path, required: true, schema: {type: integer}, description: A model call's id.}
    since:
      name: since
      in: query
      schema: {type: string}
      description: Empty at first, and then the last answer's `mark`. Leaves out the messages or entries already sent.
  responses:
    Error:
      description: The request was refused, or the run failed.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Run:
      type: object
      additionalProperties: false
      oneOf: [{required: [input]}, {required: [resume]}, {required: [continue]}, {required: [edit]}]
      properties:
        input: {description: "Text, a message, a list of messages, or an object with the graph's input keys."}
        resume: {type: object, minProperties: 1, description: An answer or a decision for each interrupt id.}
        continue: {const: true, description: Go on with a run that was stopped or that failed.}
        edit:
          type: object
          required: [message, text]
          properties:
            message: {type: [string, integer], description: "Its id, or its place in `messages`."}
            text: {type: string}
          description: Give a user's message other text, and go on from there.
        graph: {type: string, description: Which graph a new thread runs. The default is the first.}
        context: {description: The run's `runtime.context`.}
    Status: {enum: [idle, running, waiting, stopped, failed]}
    Thread:
      type: object
      required: [id, status, values, next, interrupts, error, unfinished_calls]
      properties:
        id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        values: {description: The graph's state.}
        next: {type: array, items: {type: string}, description: The nodes that have yet to finish.}
        interrupts: {type: array, items: {$ref: "#/components/schemas/Interrupt"}}
        error: {type: [string, "null"]}
        unfinished_calls: {type: array, items: {$ref: "#/components/schemas/UnfinishedCall"}}
        skipped: *skipped
        mark: *mark
    UnfinishedCall:
      type: object
      required: [call_id, tool, outcome, error, is_guarded, runs_again]
      properties:
        call_id: {type: [string, "null"]}
        tool: {type: [string, "null"]}
        outcome: {enum: [done, failed, unknown]}
        is_guarded: {type: boolean, description: False if a node invoked the tool with bare arguments.}
        error: {type: [string, "null"]}
        runs_again: {type: boolean, description: "Whether going on runs it again. If not, the model is told."}
    Interrupt:
      type: object
      required: [id, kind, value, response_schema]
      properties:
        id: {type: string}
        kind: {enum: [approval, review, question]}
        value: {description: "The question. For an approval, an object with `tool`, `args` and `preview`."}
        response_schema: {type: [object, "null"]}
    Summary:
      type: object
      required: [id, status, title, updated_at, graph]
      properties:
        graph: {type: string, description: The id of the graph that it runs.}
        id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        title: {type: [string, "null"], description: "The one that it was given, or the start of its first message."}
        updated_at: {type: number, description: Unix time.}
    Graph:
      type: object
      required: [id, name, input_keys, input_schema, svg, graphs]
      properties:
        id: {type: string}
        graphs: {type: array, items: {type: string}, description: The ids of all that are served.}
        input_schema: {type: object}
        name: {type: string}
        input_keys: {type: array, items: {type: string}}
        svg: {type: string}
    Entry:
      type: object
      required: [id, run, kind, name, node, started_at, outcome]
      properties:
        id: {type: integer}
        run: {type: integer, description: The id of the first call of the same run.}
        kind: {enum: [model, tool]}
        name: {type: string}
        node: {type: string, description: "Inside a subgraph, `parent:child`."}
        parent: {type: integer, description: "The id of the tool call that this is part of, such as a script."}
        groups:
          type: array
          description: The subgraphs and `Send`s around it, from the outside in, inside its `parent`.
          items:
            type: object
            required: [key, name, node]
            properties:
              key: {type: string, description: Tells it from the groups beside it.}
              branch: {type: integer, description: "Which `Send` of its step it is, from 1."}
              input: {type: string, description: The start of that `Send`'s argument.}
        started_at: {type: number, description: Unix time.}
        duration: {type: number, description: Seconds.}
        outcome: {enum: [running, done, failed, paused, cancelled, unknown, refused, rejected, answered]}
        error: {type: string}
        provider: {type: string}
        url: {type: [string, "null"]}
        size: {type: integer, description: The request's length in bytes.}
        model_key: {type: string, description: Tells models of one name apart by their settings.}
        answered_by: {type: string, description: "The model that the reply names, if that is not `name`."}
        status: {type: integer, description: The HTTP status of the last attempt.}
        retries:
          type: array
          description: The attempts that failed before it. `failed_after` counts from `started_at`.
          items: {type: object, required: [status, error, failed_after, wait]}
        reply: {type: string, description: The text as the model wrote it.}
        partial: {type: string, description: The text that was streamed before a stop or a failure.}
        partial_id: {type: [string, "null"], description: The `message` of its `token` events.}
        after: {type: [string, "null"], description: The id of the message that `partial` follows.}
        calls: &calls {type: array, items: {type: object, required: [name, args, error]}}
        written_calls: *calls
        repairs: {type: array, items: {type: string}}
        finish_reason: {type: [string, "null"]}
        usage: {type: [object, "null"]}
        cost: &cost {type: [number, "null"], description: US dollars.}
        call_id: {type: [string, "null"]}
        args: {type: string}
        proposed: {type: string, description: "The model's arguments, if a person edited them."}
        result: {type: string}
    Turn:
      type: object
      required: [model, models, system, messages, tools, hosted_tools]
      properties:
        model: {type: [string, "null"], description: Which of `models` made the call.}
        models: {type: array, items: {type: string}}
        system: {type: string}
        messages: {type: array, items: {type: object, required: [role, text, calls]}}
        tools: {type: array, items: {type: object, required: [name, parameters]}}
        hosted_tools: {type: array, items: {type: string}, description: "The provider's own, which a trial leaves out."}
    Changes:
      type: object
      properties:
        model: {type: string}
        system: {type: string}
        messages: {type: object, additionalProperties: {type: string}, description: New texts by their place.}
        tools:
          type: object
          description: By a tool's name, its new description and those of its parameters.
          additionalProperties:
            type: object
            properties:
              description: {type: string}
              parameters: {type: object, additionalProperties: {type: string}}
    Trial:
      type: object
      required: [model, outcome, duration, requests]
      properties:
        model: {type: string}
        outcome: {enum: [done, failed]}
        error: {type: string}
        duration: {type: number}
        requests: {type: array, items: {type: string}, description: The bodies that were sent.}
        reply: {type: string}
        calls: *calls
        repairs: {type: array, items: {type: string}}
        finish_reason: {type: [string, "null"]}
        usage: {type: [object, "null"]}
        cost: *cost
    Events:
      type: string
      description: >-
        Server-sent events with JSON data: `node` {node, task, active}, `token` {node, message, text},
        `update` {node, update}, `custom` {data}, and `progress` {} for a run that these routes did not start.
        The last is `end` with a Thread, or `error` with an Error.
    Error:
      type: object
      required: [error]
      properties:
        detail: {type: string, description: "The message again, for LangGraph's clients."}
        error:
          type: object
          required: [code, message]
          properties:
            message: {type: string}
            code:
              enum: [bad_json, unauthorized, foreign_host, foreign_origin, not_found, method_not_allowed, thread_busy,
                already_answered, not_running, too_large, bad_body, bad_input, bad_resume, bad_thread_id, bad_limit,
                run_failed, server_failed, storage_failed, shutting_down, forbidden, thread_exists, thread_waiting,
                too_many_runs, too_many_streams, unknown_model]
