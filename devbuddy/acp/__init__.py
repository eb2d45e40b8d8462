"""The front end for editors: the Agent Client Protocol, version 1, on stdio.

`server` answers the editor's requests on an event loop. Each `editor_session` works on a thread of
its own, and reaches the editor through its `channel`.
"""

if __name__ == "acp":
    # With devbuddy's own folder on the path, `import acp` lands here. It means the protocol's SDK.
    import os
    import sys
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    _own = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    _spec = PathFinder.find_spec("acp", [p for p in sys.path if os.path.realpath(p) != _own])
    if not (_spec and _spec.loader):
        raise ModuleNotFoundError("No module named 'acp'", name="acp")
    sys.modules["acp"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["acp"])
