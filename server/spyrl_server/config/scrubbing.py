"""Taking credentials out of a run's folder. Version 0.1.0 left some there, and so can an editor."""

import html
import json
import re
from collections.abc import Callable
from pathlib import Path

import yaml

from spyrl_server.config.typed_yaml import entries
from spyrl_server.files import write_atomically
from spyrl_server.progress import log
from spyrl_server.urls import struck_out, without_credentials

_REPORTED_SETTINGS = re.compile(r"(?<=<summary>Settings</summary><pre>)[^<]*")
_PASSWORD_AS_PORT = re.compile(r"(?<=Invalid port: ')[^'\\\"]+")


def scrub(folder: Path) -> None:
    """A file with nothing to take out is left untouched. One that cannot be written is named."""
    cleaners = {
        "config.yaml": _clean_settings,
        "report.html": _clean_report,
        "logs/*.jsonl*": _clean_log,
        "wandb/*/logs/*.log": _clean_log,
        "wandb/*/files/config.yaml": _clean_log,
    }
    for pattern, clean in cleaners.items():
        for path in sorted(folder.glob(pattern)):
            if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
                _rewrite(path, clean)


def _rewrite(path: Path, clean: Callable[[str], str]) -> None:
    try:
        text = path.read_text(encoding="utf-8")
        cleaned = clean(text)
    except OSError, ValueError, yaml.YAMLError:
        return  # a command that needs this file says what is wrong with it
    if cleaned == text:
        return
    try:
        write_atomically(path, cleaned, path.stat().st_mode & 0o777)
    except OSError as error:
        log.warning(
            "%s holds a URL's credentials, and cannot be cleaned: %s.", path, error.strerror
        )
    else:
        log.warning(
            "A URL's credentials were taken out of %s. Give them with each command that needs "
            "them, and change them if that file was shared.",
            path,
        )


def _clean_settings(text: str) -> str:
    """The settings without their secrets. Only the URLs change, so comments and layout stay."""
    urls = {value for key, value in entries(text) if key.endswith("url")}
    for url in sorted(urls, key=lambda url: -url.start_mark.index):
        if (bare := without_credentials(url.value)) != url.value and url.value != "~":
            text = text[: url.start_mark.index] + json.dumps(bare) + text[url.end_mark.index :]
    return text


def _clean_report(page: str) -> str:
    def clean(found: re.Match[str]) -> str:
        settings = html.unescape(found[0])
        cleaned = _clean_settings(settings)
        return found[0] if cleaned == settings else html.escape(cleaned)

    return _REPORTED_SETTINGS.sub(clean, page)


def _clean_log(text: str) -> str:
    def clean(line: str) -> str:
        rest = line.replace("://***@", "://")  # a login that has been struck out is no secret
        return line if struck_out(rest) == rest else struck_out(line)

    return _PASSWORD_AS_PORT.sub("***", "".join(map(clean, text.splitlines(keepends=True))))
