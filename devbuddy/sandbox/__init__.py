"""Running a command on a copy-on-write layer, and then applying or dropping what it did.

`trial` is the way in. `launcher` confines the command, `supervisor` watches its system calls for
what a layer cannot show, `changes` reads the layer, and `journal` makes it real.
"""
