"""polyact predict"""

from collections.abc import Sequence

import polyact
from polyact.cli import options
from polyact.cli.output import show, show_json
from polyact.errors import PolyactError
from polyact.terminal import say


def predict(
    model: options.Model,
    /,
    *files: str,
    views: bool = False,
    camera: options.Cameras = None,
    fps: float | None = None,
    per_person: bool = False,
    pose_model: options.PoseModel = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Name the action in each file.

    Parameters
    ----------
    files
        Clips, of the kind that the model was trained on.
    views
        The files are the cameras of one take.
    fps
        The frame rate of files that state none. By default that of the training data.
    per_person
        Answer for each person in a file, not only for the one who acts.
    """
    from polyact.inference.prediction import IncompleteError  # `--help` must not import torch

    inputs = options.by_camera(files, camera)
    if camera and len(files) > 1 and not views:
        raise PolyactError("Several --camera names describe one take. Add --views.")
    if per_person and (views or camera):
        raise PolyactError("An answer for each person needs skeletons from one camera. Leave --per-person out.")
    options.use_pose_model(pose_model)
    recognizer = polyact.load(model, device=device)
    try:
        if views or camera:
            _report([recognizer.predict_views(inputs, fps=fps)], json)
        else:
            _report(recognizer.predict(list(files), fps=fps, per_person=per_person), json)
    except IncompleteError as error:
        if error.predictions:
            _report(error.predictions, json)
        raise


def _report(predictions: Sequence[polyact.Prediction], json: bool) -> None:
    show_json([each.to_dict() for each in predictions]) if json else show("\n".join(map(str, predictions)))
    for line in dict.fromkeys(f"Warning: {each.input}: {text}" for each in predictions for text in each.warnings):
        say(line)
