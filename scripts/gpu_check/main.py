"""Builds devhal, runs its tests and benchmarks on this machine's GPU (or its tests on an Ascend
device), and writes a report and an archive of the logs.

It uses no network. Build tools that the machine lacks come from the kit that `make gpu-kit` made.
"""

from __future__ import annotations

import argparse
import resource
import shutil
import signal
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from gpu_check import prepare
from gpu_check.host import ROOT, Host, cores
from gpu_check.report import Report, cells
from gpu_check.run import Failure, Run
from gpu_check.steps import STEPS, Step


def positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not a time above 0")
    return float(text)


def parse_arguments() -> tuple[argparse.Namespace, list[Step]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["GPU", "Ascend"], default="GPU")
    parser.add_argument("--steps", default="", help="names, between spaces or commas; else all")
    parser.add_argument("--kit", type=Path, default=ROOT / ".gpu-kit")
    parser.add_argument("--traces", type=Path, help="a folder of CSV files; else the kit's")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "gpu-check")
    parser.add_argument("--report", type=Path, default=ROOT / "build" / "gpu-report.md")
    parser.add_argument("--output", type=Path, help="another folder for the report and the logs")
    parser.add_argument("--seconds", type=positive, default=570, help="the limit on the whole run")
    parser.add_argument(
        "--patience", type=positive, default=30, help="the seconds after which a test has hung"
    )
    arguments = parser.parse_args()
    if arguments.traces and not any(arguments.traces.glob("*.csv")):
        parser.error(f"--traces: {arguments.traces} holds no CSV file")

    steps = [step for step in STEPS if arguments.target == "GPU" or not step.gpu_only]
    names, chosen = [step.name for step in steps], arguments.steps.replace(",", " ").split()
    for name in chosen:
        if name not in names:
            parser.error(f"--steps: there is no step {name!r}; choose from {' '.join(names)}")

    if arguments.output:
        arguments.report = arguments.output / arguments.report.name
    try:
        arguments.report.parent.mkdir(parents=True, exist_ok=True)
        arguments.report.write_text("")
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    return arguments, [step for step in steps if step.name in (chosen or names)]


def check(host: Host, steps: list[Step], report: Report, seconds: float) -> None:
    deadline = time.monotonic() + seconds

    def perform(step: Step) -> Run:
        start = time.monotonic()
        run = Run(host, step.name, min(deadline, start + (step.share or 1) * seconds))
        try:
            step.action(run)
        except Exception:  # A fault in one step's own code must not cost the other steps' results.
            text = traceback.format_exc()
            log = host.logs / f"{step.name}-error.txt"
            log.write_text(text)
            run.failures.append(Failure("the step's own code", "raised", text, log))
        run.seconds = time.monotonic() - start
        return run

    def record(run: Run) -> None:
        """Keeps the files current, so that a check that is cut off leaves them too."""
        result, taken, notes = cells(run)
        print(f"{run.name}: {result} in {taken} s" + (f" ({notes})" if notes else ""), flush=True)
        report.runs[run.name] = run
        report.write()
        report.pack_logs()

    def can_go_on() -> bool:
        return host.has_device and time.monotonic() < deadline and not host.interrupted.is_set()

    for step in steps:
        if step.share and can_go_on():
            record(perform(step))
    together = [step for step in steps if not step.share]
    if together and can_go_on():
        with ThreadPoolExecutor(len(together)) as pool:
            for future in as_completed([pool.submit(perform, step) for step in together]):
                record(future.result())


def main() -> int:
    arguments, steps = parse_arguments()
    kit = arguments.kit.resolve()
    host = Host(
        target=arguments.target,
        kit=kit,
        work=arguments.work.resolve(),
        traces=(arguments.traces or kit / "traces").resolve(),
        patience=arguments.patience,
        jobs=max(2, min(8, cores() // 2)),  # The processes take turns on one device.
    )
    for folder in (host.logs, host.kernels):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    # A handler also undoes a background job's ignoring of interrupts, which some tests rely on.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: host.interrupted.set())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A GPU process's core takes long to write.

    programs = sorted({step.program for step in steps if step.program})
    build = Step("build", partial(prepare.build, programs=programs), share=1)
    steps = [build, Step("device", prepare.find_device, share=0.2), *steps]
    report = Report(host, arguments.report, [step.name for step in steps])
    print(f"Steps: {' '.join(report.planned)}. Logs: {host.logs}", flush=True)
    check(host, steps, report, arguments.seconds)
    print(f"\n{report.details(lines=30, most=20)}")
    print(f"\nThe report is {report.path}, and the logs are in {report.archive}.\n")
    print(report.summary())
    return 0 if report.outcome() == "passed" else 1
