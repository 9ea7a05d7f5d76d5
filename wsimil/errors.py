"""Expected errors, and the pieces that their messages share."""

from collections.abc import Collection, Iterable, Mapping


class WsimilError(Exception):
    """A wrong call or unusable input. The message names the file, the cause and the fix."""


def explain(error: Exception) -> str:
    """What to tell the user, in place of a traceback."""
    if isinstance(error, WsimilError | OSError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}. Run again with --debug for the traceback."


def portable(error: Exception) -> Exception:
    """For another process, which may not be able to unpickle a library's own errors."""
    return error if isinstance(error, WsimilError | OSError) else WsimilError(explain(error))


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short so that a cohort does not fill the screen."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def differences(stored: Mapping[str, object], wanted: Mapping[str, object]) -> str:
    """The settings in which stored work differs from what is asked now; empty when there are none."""
    return "; ".join(f"{key} {stored.get(key)}, not {now}" for key, now in wanted.items() if stored.get(key) != now)


def require(condition: bool, message: str) -> None:
    if not condition:
        raise WsimilError(message)


def require_choice(option: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"{option} {value} is not known. Choose from: {', '.join(choices)}.")
