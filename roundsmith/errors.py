"""The two ways in which a kernel gives no answer: through its own fault, or the host's."""


class KernelFault(Exception):
    """The kernel does not build, does not link, crashes or refuses a call."""


class UndefinedSymbols(KernelFault):
    def __init__(self, names: list[str]) -> None:
        super().__init__(f"the kernel uses {', '.join(names)}, which it does not define")
        self.names = names


class CannotRun(Exception):
    """This host cannot run the kernel, which says nothing about the kernel."""


class MissingTool(CannotRun):
    """A program is not installed. The message says how to get it."""


def needs_extra(user: str, package: str, extra: str) -> str:
    return f"{user} needs {package}; in Roundsmith's clone, run `pip install '.[{extra}]'`"
