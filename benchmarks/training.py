"""Training time and memory, against T, the time that the article's recipe takes for both flows."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import measure_python_process, print_table, time_call
from smallfm import Pipeline, evaluate
from smallfm.data.spiral import create_spiral
from smallfm.evaluation.report import format_percent
from smallfm.model.model import Model
from smallfm.model.off_class import measure_off_class_rates
from smallfm.model.storage import attach_network
from smallfm.rewards.bumps import Bumps
from smallfm.training.settings import Settings
from smallfm.training.stages.sequence import train_stage


def train_both_flows(settings):
    model = Model(create_spiral(), Bumps(()))
    for stage in ("base", "conditional"):
        model = attach_network(model, stage, train_stage(model, stage, settings))
    return model


def format_flow_row(title, seconds, model, article_seconds):
    rates = map(format_percent, measure_off_class_rates(model).values())
    return title, f"{seconds:.0f} s", f"{seconds / article_seconds:.2f}", *rates


def measure_training_command(options, article_seconds):
    with TemporaryDirectory() as directory:
        result = measure_python_process("-m", "smallfm.training", "all", directory, *options)
        captured = evaluate(Pipeline.from_pretrained(Path(directory)), lams=[1]).captured[1]
    return (
        f"`{' '.join(['smallfm-train all', *options])}`",
        f"{result.seconds:.0f} s",
        f"{result.seconds / article_seconds:.2f}",
        f"{result.peak_megabytes:.0f} MB",
        format_percent(captured),
    )


def main():
    train_stage(Model(create_spiral(), Bumps(())), "base", Settings(quick=True))  # warm-up
    article_seconds, article_model = time_call(train_both_flows, Settings(recipe="article"))
    seconds, model = time_call(train_both_flows, Settings(recipe="default"))
    print_table(
        ("both flows", "time", "time / T", "off-class rate: classes", "null", "base"),
        (
            format_flow_row(
                "the article's recipe (T)", article_seconds, article_model, article_seconds
            ),
            format_flow_row("smallfm", seconds, model, article_seconds),
        ),
    )
    print_table(
        ("command", "time", "time / T", "peak memory", "captured at λ = 1"),
        (measure_training_command(options, article_seconds) for options in ([], ["--quick"])),
    )
