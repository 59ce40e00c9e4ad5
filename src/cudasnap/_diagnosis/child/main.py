"""Running a trial's actions, and writing how each went. It imports little, so as to disturb little."""

from __future__ import annotations

import faulthandler
import json
import os
import sys
import textwrap
import traceback
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

_SECONDS_TO_OUTLIVE_DEADLINE = 5


def main(directory: str) -> None:
    """`directory` holds the job, and takes the files that `trial.py` reads."""
    with open(os.path.join(directory, "job"), encoding="ascii") as file:
        job = json.load(file)
    _prepare(directory, job["timeout"])
    tools = _import_tools()
    sys.path[:], sys.argv[:] = job["search_path"], [""]
    scope = {**vars(tools), **job["given"], "__name__": "__check__"}
    tools.given.update(job["given"])
    if fields := job["given"].get("examined"):  # only in our own trials, which can import cudasnap
        import_module("cudasnap._diagnosis.child.own").answer_for(fields)
    with open(os.path.join(directory, "events"), "w", encoding="ascii", buffering=1) as events:
        if module := job["given"].get("module"):
            spec = find_spec(module)
            print(json.dumps({"facts": {"origin": spec and spec.origin}}), file=events)
        has_failed = False
        for index, action in enumerate(job["actions"]):
            if action["needs_gpu"] and has_failed:
                break
            result = _attempt(action, os.path.join(directory, f"action{index}.py"), scope, tools)
            print(json.dumps({"result": result, "facts": tools.facts}), file=events)
            if result["status"] == "failed":
                tools.lacking.append(action["name"])
                has_failed = has_failed or not action["is_optional"]
            if action["is_essential"] and result["status"] != "ok":
                break
        print(json.dumps({"stopped": True}), file=events)
    if "module" in job["given"]:
        os._exit(0)  # a framework can take as long to shut down as to start


def _import_tools() -> ModuleType:
    """Import the file beside this one without importing cudasnap. It keeps its name, so there is one copy."""
    name = "cudasnap._diagnosis.child.tools"
    spec = spec_from_file_location(name, os.path.join(os.path.dirname(__file__), "tools.py"))
    assert spec and spec.loader
    tools = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(tools)
    return tools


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


def _attempt(
    action: dict[str, Any], path: str, scope: dict[str, Any], tools: ModuleType
) -> dict[str, object]:
    # In a file, because Triton reads the source of a kernel and a traceback quotes it.
    source = textwrap.dedent(action["code"])
    with open(path, "w", encoding="utf-8") as file:
        file.write(source)
    scope["result"] = ""
    try:
        if action["needs_gpu"]:
            tools.require_gpu()
        exec(compile(source, path, "exec", dont_inherit=True, optimize=0), scope)
    except tools.Absent as reason:
        return {"status": "skipped", "summary": str(reason)}
    except BaseException as error:
        if action["needs_gpu"] and tools.is_gpu_busy(error):
            return {"status": "skipped", "summary": "the GPU is busy"}
        return {"status": "failed", **_describe(error)}
    return {"status": "ok", "summary": scope["result"]}


def _describe(error: Any) -> dict[str, object]:
    if type(error).__module__.startswith("cudasnap.") and hasattr(error, "hint"):
        log = "\n".join(error.details)
        return {"summary": error.message, "errors": [error.message], "hint": error.hint, "log": log}
    errors = _texts(error)
    summary = errors[0].splitlines()[0].replace("AssertionError: ", "", 1)  # an action's own plain words
    return {"summary": summary, "errors": errors, "log": traceback.format_exc()}


def _texts(error: BaseException) -> list[str]:
    """The text of an exception, and of each that led to it."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return [": ".join(filter(None, [type(each).__name__, str(each).strip("=-\n ")])) for each in chain]


if __name__ == "__main__":
    main(sys.argv[1])
