"""The ServerApp for a SuperLink. It writes its findings to the file `out`."""

import json
import os
import signal
from pathlib import Path

from flwr.serverapp import ServerApp

from trial.server import Tapped, distance, run, wait_for_nodes

server = ServerApp()
# The exchange of a first round in which two helpers give the masks of the sum.
CLOSING = 7


class Killing(Tapped):
    """Ends the processes of a helper, just before it would be asked for the masks of the sum."""

    def __init__(self, grid, groups):
        super().__init__(grid)
        self.groups, self.called = groups, []

    def send_and_receive(self, messages, timeout):
        self.called.append([message.metadata.dst_node_id for message in messages])
        if self.exchanges == CLOSING:
            os.killpg(self.groups[self.called[-1][0]], signal.SIGKILL)
        return super().send_and_receive(messages, timeout)


@server.main()
def main(grid, context):
    config = context.run_config
    wait_for_nodes(grid)
    names = config["strategies"].split(",")
    found = {name: distance(grid, name, config["rounds"], config["evaluates"]) for name in names}
    if config["victim"]:
        groups = {
            int(path.stem): int(path.read_text())
            for path in Path(config["out"]).parent.glob("*.group")
        }
        plain, killing = run(grid, "FedAvg", 1, False, False), Killing(grid, groups)
        found["killed"] = float(abs(run(killing, "FedAvg", 1, True, False, 30) - plain).max())
        first, second = killing.called[CLOSING : CLOSING + 2]
        assert len(first) == 2 and set(second) - set(first), "the third helper has stood in"
    Path(config["out"]).write_text(json.dumps(found))
