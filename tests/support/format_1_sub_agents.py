"""The program that wrote tests/fixtures/format-1-sub-agents.db under the first release. Never write that file again.

One sub-agent has finished, the second waits for approval, and the third has not begun.
"""

import sys

from support.office import THREAD, answer, around, clerk
from toolbind import SqliteSaver


def pay_run(saver, effects, order):
    sub = clerk(effects, approval=lambda who: who == "bo")
    return around(lambda state: {"out": {who: answer(sub.invoke(who)) for who in order}}, saver)


if __name__ == "__main__":
    with SqliteSaver(sys.argv[1]) as opened:
        pay_run(opened, [], ["ana", "bo", "cy"]).invoke({}, THREAD)
