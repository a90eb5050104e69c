"""`make demo`: a server that keeps nothing on disk, its console, and a shop whose agents go on when you answer them."""

import argparse
import re
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from examples.demo.shop import Shop

TOUR = """
The console is at {url}

  1. Open the Inbox, and approve or edit a refund. The agent goes on at once.
  2. Customer c-17 got a refund for the wrong order. Find the thread, and the step that changed order_id.
  3. Fork at that step, correct the value, and compare the two threads.

Your own agents can join in with RemoteSaver("{address}"). Ctrl-C ends the demo, and keeps nothing."""


def logged(server, pattern):
    lines = []
    for line in server.stderr:
        if found := re.search(pattern, line):
            return found[1]
        lines.append(line)
    sys.exit("".join(lines).strip())


def work(shop):
    for row in shop.client.watch_threads(status="interrupted"):
        if row.answered_at and row.labels.get("agent") in shop.agents:
            try:
                shop.resume(row)
            except Exception as error:  # A visitor can edit a thread into any shape, or delete it.
                print(f"{row.id} could not go on: {error!r}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="make demo", description=__doc__)
    parser.add_argument("--console", default="127.0.0.1:7734", metavar="HOST:PORT")
    command = [Path(sys.executable).with_name("checkpointd"), "serve", "--store=memory://", "--listen=127.0.0.1:0"]
    command += ["--console", parser.parse_args().console]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, suppress(KeyboardInterrupt):
        try:
            address, url = logged(server, r"listening on (\S+)"), logged(server, r"console on (\S+)")
            with closing(Shop(address)) as shop:
                print(TOUR.format(url=url, address=address), flush=True)
                shop.open()
                work(shop)
        finally:
            server.terminate()


main()
