"""The "Your own" tab's download: a visitor's rows and reward, and the commands to train on them."""

import csv
import hashlib
import io
import json
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from smallfm.data.units import Units
from smallfm.demo.sketch_reward import RewardSpec
from smallfm.demo.sketches import SourceRows, read_source
from smallfm.rewards.bumps import Bumps
from smallfm.rewards.preferences import FittedReward
from smallfm.rewards.table import TableReward

SPREADSHEET_FORMULA = re.compile(r"(?![-+][\d.]+$)[-+=@\t\r]")


def describe_training(fingerprint: str, scaling: str, reward_spec: RewardSpec) -> dict[str, str]:
    """Return the archive's file name, and the commands to run in its directory.

    The name hashes the contents. A browser renames a second download with the same name, and the
    commands would then train on the first.
    """
    name = f"smallfm-{hashlib.sha256(repr((fingerprint, reward_spec)).encode()).hexdigest()[:6]}"
    commands = [
        f"python -m zipfile -e {name}.zip {name}",
        f"cd {name}",
        _format_train_command(scaling, reward_spec),
    ]
    return {"file": f"{name}.zip", "commands": "\n".join(commands)}


def create_archive(request: dict[str, Any]) -> bytes:
    """Return a zip file of the points and the reward, in the data's units."""
    reward_spec, rows = RewardSpec.from_request(request), read_source(request.get("source"))
    files = {
        "points.csv": _encode_csv(rows),
        "train.sh": f"{_format_train_command(rows.scaling, reward_spec)}\n".encode(),
    }
    if reward_file := _get_reward_file_name(reward_spec):
        reward, units = reward_spec.create_reward(), rows.data.units
        files[reward_file] = (
            _encode_bumps(reward, units)
            if isinstance(reward, Bumps)
            else _encode_table_reward(reward, units)
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _get_reward_file_name(reward_spec: RewardSpec) -> str | None:
    if reward_spec.choices:
        return "reward.safetensors"
    return "reward.json" if reward_spec.bumps else None


def _format_train_command(scaling: str, reward_spec: RewardSpec) -> str:
    scaling_option = "" if scaling == "each" else f" --scaling {scaling}"
    reward_file = _get_reward_file_name(reward_spec)
    reward_option = f"--reward {reward_file}" if reward_file else "--no-reward"
    return f"smallfm-train all my-model --data points.csv{scaling_option} {reward_option}"


def _encode_csv(rows: SourceRows) -> bytes:
    columns = [[repr(x).removesuffix(".0") for x in axis] for axis in rows.points.T.tolist()]
    if rows.labels is not None:
        # A spreadsheet would evaluate a label such as =1+1. An apostrophe marks it as text.
        columns.append(
            [f"'{label}" if SPREADSHEET_FORMULA.match(label) else label for label in rows.labels]
        )
    header = ["x", "y", "label"][: len(columns)]
    csv.writer(buffer := io.StringIO()).writerows([header, *zip(*columns, strict=True)])
    return buffer.getvalue().encode("utf-8-sig")


def _encode_bumps(reward: Bumps, units: Units) -> bytes:
    def round_to_15_digits(value: float) -> float:
        return float(f"{value:.15g}")

    (centre_x, centre_y), (scale_x, scale_y) = units.centre, units.scale
    bumps = [
        {
            "x": round_to_15_digits(centre_x + scale_x * x),
            "y": round_to_15_digits(centre_y + scale_y * y),
            "sigma": [round_to_15_digits(scale_x * sigma_x), round_to_15_digits(scale_y * sigma_y)],
            "weight": weight,
        }
        for x, y, sigma_x, sigma_y, weight in reward.bumps
    ]
    return json.dumps({"bumps": bumps}, indent=1).encode()


def _encode_table_reward(reward: TableReward, units: Units) -> bytes:
    with TemporaryDirectory() as directory:
        FittedReward(reward, units).save(path := Path(directory) / "reward.safetensors")
        return path.read_bytes()
