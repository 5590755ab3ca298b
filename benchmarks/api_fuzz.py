"""Let schemathesis look for server errors, and for answers that the OpenAPI schema does not describe.

    python -m benchmarks.api_fuzz [--examples 100] [--seed 0]

It starts its own simulated daemon. Half the requests that name a scan are sent to a finished one.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from testkit.daemon import Daemon

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SETTINGS = """
[dictionaries.finished]
values = ["{scan_id}"]

[parameters]
"path.scan_id" = {{ dictionary = "finished", probability = 0.5 }}

[[operations]]
include-method = "DELETE"
parameters = {{ "path.scan_id" = "{spare_id}" }}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--examples", type=int, default=100, help="For each route and phase.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Daemon(folder / "data") as daemon:
            scan_id, spare_id = (daemon.wait_done(daemon.submit(rows=8, cols=10))["id"] for _ in range(2))
        (folder / "schemathesis.toml").write_text(SETTINGS.format(scan_id=scan_id, spare_id=spare_id))
        # In real time, and with a short queue, the scans that it orders cost little.
        (folder / "rig.toml").write_text("[service]\nmax_queue = 10\n")
        with Daemon(folder / "data", "--realtime", "--config", folder / "rig.toml") as daemon:
            command = [Path(sys.executable).with_name("schemathesis"), "run", f"{daemon.url}/openapi.json"]
            command += ["--checks", CHECKS, "--max-examples", arguments.examples, "--seed", arguments.seed]
            command += ["--request-timeout", 60]  # the first picture starts a process
            status = subprocess.run([*map(str, command), "--continue-on-failure"], cwd=folder).returncode
            faults = daemon.log().count("Traceback")
            print(f"The daemon logged {faults} unexpected faults, and is {daemon.health()['status']}.")
    return status or faults > 0


if __name__ == "__main__":
    sys.exit(main())
