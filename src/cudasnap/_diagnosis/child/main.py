"""Running a trial's actions, and writing how each went. It imports little, so as to disturb little."""

import faulthandler
import json
import os
import sys
import textwrap
import traceback
from importlib.util import find_spec
from typing import Any

from cudasnap._diagnosis.child import tools
from cudasnap.errors import CudaSnapError

_SECONDS_TO_OUTLIVE_DEADLINE = 5


def main(directory: str) -> None:
    """`directory` holds the job, and takes the files that `trial.py` reads."""
    with open(os.path.join(directory, "job"), encoding="ascii") as file:
        job = json.load(file)
    _prepare(directory, job["timeout"])
    scope = {**vars(tools), **job["given"], "__name__": "__check__"}
    with open(os.path.join(directory, "events"), "w", encoding="ascii", buffering=1) as events:
        if module := job["given"].get("module"):
            spec = find_spec(module)
            print(json.dumps({"facts": {"origin": spec and spec.origin}}), file=events)
        has_failed = False
        for index, action in enumerate(job["actions"]):
            if action["needs_gpu"] and has_failed:
                break
            result = _attempt(action, os.path.join(directory, f"action{index}.py"), scope)
            print(json.dumps({"result": result, "facts": tools.facts}), file=events)
            if result["status"] == "failed":
                tools.lacking.append(action["name"])
                has_failed = has_failed or not action["is_optional"]
            if action["is_essential"] and result["status"] != "ok":
                break
        print(json.dumps({"stopped": True}), file=events)
    if "module" in job["given"]:
        os._exit(0)  # a framework can take as long to shut down as to start


def _prepare(directory: str, timeout: float) -> None:
    for name in ("LD_DEBUG", "LD_DEBUG_OUTPUT"):
        os.environ.pop(name, None)  # the programs that an action starts are not traced
    if sys.platform != "win32":
        import resource
        import signal

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # Ends this process if the one that waits for it was killed.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(timeout) + _SECONDS_TO_OUTLIVE_DEADLINE)
    stack = os.open(os.path.join(directory, "stack"), os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack)
    faulthandler.dump_traceback_later(timeout * 0.9, file=stack)


def _attempt(action: dict[str, Any], path: str, scope: dict[str, Any]) -> dict[str, object]:
    # In a file, because Triton reads the source of a kernel and a traceback quotes it.
    source = textwrap.dedent(action["code"])
    with open(path, "w", encoding="utf-8") as file:
        file.write(source)
    scope["result"] = ""
    try:
        if action["needs_gpu"]:
            tools.require_gpu(has_driver=scope["has_driver"])
        exec(compile(source, path, "exec", optimize=0), scope)
    except tools.Absent as reason:
        return {"status": "skipped", "summary": str(reason)}
    except CudaSnapError as error:
        errors, log = [error.message], "\n".join(error.details)
        return {
            "status": "failed",
            "summary": error.message,
            "errors": errors,
            "hint": error.hint,
            "log": log,
        }
    except BaseException as error:
        errors = _texts(error)
        summary = errors[0].splitlines()[0]
        return {"status": "failed", "summary": summary, "errors": errors, "log": traceback.format_exc()}
    return {"status": "ok", "summary": scope["result"]}


def _texts(error: BaseException) -> list[str]:
    """The text of an exception, and of each that led to it."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return [": ".join(filter(None, [type(each).__name__, str(each).strip("=-\n ")])) for each in chain]
