"""What a scripted model says, in no provider's format. A plain text is a reply too."""


class Calls:
    """A reply of native calls, each `(name, arguments)`. Arguments as a str are sent as they are.

    With `cut`, the reply ends at the output limit.
    """

    def __init__(self, *calls, text="", cut=False):
        self.calls, self.text, self.cut = calls, text, cut

    def __repr__(self):
        return f"Calls(*{self.calls!r}, text={self.text!r}, cut={self.cut})"
