"""Turn stored results into the tables and the plot of docs/performance.md."""

import re
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.workloads import SWEEP

BACKENDS = {"tensorflow": "TensorFlow", "jax": "JAX", "torch": "torch"}
PHASES = {"train": "fit", "predict": "predict"}


def write(results: dict, docs: Path) -> None:
    """Rewrite each `<!-- name -->` ... `<!-- end -->` part of the page, and the plot."""
    page = docs / "performance.md"
    parts = {
        "setup": setup,
        "models": models,
        "memory": memory,
        "pretrained": pretrained,
        "recurrent": recurrent,
        "baselines": baselines,
        "small": small,
        "cold start": cold_start,
        "layers": layers,
    }

    def fill(match: re.Match) -> str:
        return f"<!-- {match[1]} -->\n{parts[match[1]](results)}\n<!-- end -->"

    text = page.read_text(encoding="utf-8")
    text = re.sub(r"<!-- ([a-z ]+) -->.*?<!-- end -->", fill, text, flags=re.DOTALL)
    page.write_text(text, encoding="utf-8")
    plot(results).savefig(docs / "performance.png", dpi=110)


def part(results: dict, name: str) -> dict:
    """The backends that have results for one part, by their display names."""
    return {title: results[b][name] for b, title in BACKENDS.items() if name in results.get(b, {})}


def best(times: dict[str, float], contender: str) -> float:
    """A contender's time in the faster of its modes."""
    return min(ms for name, ms in times.items() if name.partition("/")[0] == contender)


def speedup(times: dict[str, float], rival: str = "stock") -> float:
    return best(times, rival) / best(times, "keras_prep")


def figure(ms: float) -> str:
    return f"{ms:.0f}" if ms >= 20 else f"{ms:.1f}" if ms >= 1 else f"{ms:.2f}"


def versus(theirs: float, ours: float) -> str:
    return f"**{theirs / ours:.1f}x** ({figure(theirs)} / {figure(ours)})"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def setup(results: dict) -> str:
    hardware = part(results, "hardware")
    return "\n".join(f"- {v}: {hardware[b]}" for b, v in part(results, "versions").items())


def against_stock(job: dict) -> list[str]:
    return [versus(best(job[phase], "stock"), job[phase]["keras_prep"]) for phase in PHASES]


def ratios(job: dict, slower: str, faster: str) -> str:
    if not {slower, faster} <= job["train"].keys():
        return ""
    return " / ".join(f"{best(job[p], slower) / best(job[p], faster):.1f}x" for p in PHASES)


def models(results: dict) -> str:
    timed = part(results, "models")
    rows = [
        [
            name,
            backend,
            *against_stock(job := jobs[name]),
            ratios(job, "stock", "limit"),
            ratios(job, "bucketing", "keras_prep"),
            f"{job['first']['stock']:.1f} / {job['first']['keras_prep']:.1f}",
        ]
        for name in next(iter(timed.values()))
        for backend, jobs in timed.items()
    ]
    header = ["Model", "Backend", "`fit`", "`predict`", "Limit", "Against bucketing", "First, s"]
    text = table(header, rows)
    if "torch" in timed:
        nested = ratios(timed["torch"]["Encoder"], "nn.TransformerEncoder", "keras_prep")
        text += f"\n\nOn torch, the encoder gains {nested} on `nn.TransformerEncoder`."
    return text


def memory(results: dict) -> str:
    timed = part(results, "memory")
    rows = [
        [
            name,
            *(
                f"{jobs[name]['stock']:.0f} / {jobs[name]['keras_prep']:.0f}"
                for jobs in timed.values()
            ),
        ]
        for name in next(iter(timed.values()), {})
    ]
    return table(["Model", *timed], rows)


def pretrained(results: dict) -> str:
    rows = [
        [backend, f"{job['fill']:.0%}", *against_stock(job), ratios(job, "stock", "limit")]
        for backend, job in part(results, "pretrained").items()
    ]
    return table(["Backend", "Real steps", "`fit`", "`predict`", "Limit"], rows)


def recurrent(results: dict) -> str:
    timed = part(results, "recurrent")

    def row(name: str) -> list[str]:
        cells = [workloads[name][phase] for workloads in timed.values() for phase in PHASES]
        return [name, *(versus(best(t, "stock"), best(t, "keras_prep")) for t in cells)]

    header = [f"{backend} `{method}`" for backend in timed for method in PHASES.values()]
    return table(["Workload", *header], map(row, next(iter(timed.values()))))


def baselines(results: dict) -> str:
    rivals = {"bucketing": "Stock Keras with length bucketing", "torch.nn.LSTM": "`torch.nn.LSTM`"}
    rows = []
    for backend, workloads in part(results, "recurrent").items():
        phases = workloads["LSTM"].values()
        for rival, title in rivals.items():
            if rival == "bucketing" or backend == "torch":
                rows.append(
                    [title, backend, *(versus(best(t, rival), t["keras_prep"]) for t in phases)]
                )
    return table(["Alternative", "Backend", "Training", "Prediction"], rows)


def small(results: dict) -> str:
    timed = results.get("tensorflow", {})
    jobs = timed.get("models", {}) | {
        f"LSTM: {k}": v for k, v in timed.get("recurrent", {}).items()
    }
    rows = [
        [
            name,
            title,
            *(versus(job[p]["stock" + mode], job[p]["keras_prep" + mode]) for p in PHASES),
        ]
        for name, job in jobs.items()
        for mode, title in (("", "default"), ("/XLA", "`jit_compile=True`"))
        if "keras_prep/XLA" in job["train"]
    ]
    return table(["Workload", "Mode of both", "`fit`", "`predict`"], rows)


def cold_start(results: dict) -> str:
    rows = [
        [
            backend,
            *(
                f"{cold['stock'][key]:.0f} / {cold['keras_prep'][key]:.0f}"
                for key in ("predict", "train", "memory")
            ),
        ]
        for backend, cold in part(results, "cold start").items()
    ]
    return table(["Backend", "First `predict`, ms", "First `fit`, ms", "Peak memory, MB"], rows)


def layers(results: dict) -> str:
    timed = part(results, "layers")
    rows = []
    for name, directions in next(iter(timed.values()), {}).items():
        for rival in directions["forward"]:
            if rival in ("keras_prep", "stock"):
                continue
            cells = [
                t
                for jobs in timed.values()
                for t in (jobs.get(name) or {"forward": {}, "backward": {}}).values()
            ]
            ratios = [versus(t[rival], t["keras_prep"]) if rival in t else "" for t in cells]
            rows.append([name, rival, *ratios])
    header = [f"{backend} {way}" for backend in timed for way in ("forward", "backward")]
    return table(["Layer", "Against", *header], rows)


def plot(results: dict) -> Figure:
    drawing = Figure(figsize=(8, 3.4), layout="constrained")
    drawing.suptitle("MaskZero(LSTM) against stock Masking + LSTM")
    axes = drawing.subplots(1, 2, sharey=True)
    for axis, (phase, method) in zip(axes, PHASES.items(), strict=True):
        for backend, workloads in part(results, "recurrent").items():
            ratios = [speedup(workloads[name][phase]) for name in SWEEP]
            axis.plot(list(SWEEP.values()), ratios, "o-", label=backend)
        axis.axhline(1, color="grey", linewidth=1)
        axis.set(title=method, xlabel="Steps that are real", yscale="log")
        axis.set_yticks([1, 2, 3, 5, 10, 20], ["1x", "2x", "3x", "5x", "10x", "20x"])
        axis.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axis.minorticks_off()
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("Times faster")
    drawing.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return drawing
