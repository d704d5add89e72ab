"""`bmigym replay`: saved episodes and real recordings, in a window or as a movie."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bmigym.cli import episode_options as flags
from bmigym.cli.app import app
from bmigym.cli.file_options import load_with_notes, with_file_options


@app.command()
@with_file_options
def replay(
    files: Annotated[
        list[Path],
        typer.Argument(help="Saved episodes, or recordings. Several are shown side by side."),
    ],
    file_options: dict[str, Any],
    export: flags.Export = None,
    speed: flags.Speed = 1.0,
    first: Annotated[int, typer.Option(help="The first trial or episode to show, from 1.")] = 1,
    last: Annotated[int | None, typer.Option(help="The last one.")] = None,
    seconds: Annotated[float | None, typer.Option(help="Export no more than this.")] = None,
    wait: flags.Wait = True,
    size: flags.Size = None,
    fps: flags.Fps = None,
    once: Annotated[bool, typer.Option("--once", help="Close the window at the end.")] = False,
) -> None:
    """Play back episodes or recordings: pause, step, scrub and jump; or export a GIF or an MP4.

    The flags from --counts on say how to read a recording, as for `bmigym inspect`.
    """
    from bmigym.data.store import is_saved_model
    from bmigym.viz.replay import Replay, check_export

    pixels, saved = flags.parse_size(size), [is_saved_model(file) for file in files]
    if export:
        check_export(export, speed, pixels, fps)
    if file_options and all(saved):
        names = ", ".join("--" + name.replace("_", "-") for name in file_options)
        raise ValueError(
            f"{files[0]} holds saved episodes, and {names} is for reading recordings. "
            "To show some of the trials, use --first and --last."
        )
    parts = [
        Replay.load(file) if ours else Replay.of({file.name: load_with_notes(file, file_options)})
        for file, ours in zip(files, saved, strict=True)
    ]
    whole = Replay(tuple(run for part in parts for run in part.runs))
    shown: dict[str, Any] = {"speed": speed, "first": first, "last": last, "wait": wait}
    if export:
        whole.export(export, **shown, seconds=seconds, size=pixels, fps=fps, progress=True)
        print(f"Saved {export}")
    else:
        whole.watch(**shown, close_at_end=once)
