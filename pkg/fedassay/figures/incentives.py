"""FACT's losses and payments."""

from fedassay.analysis.results import Results
from fedassay.figures.panels import INTERVALS, Layout, Metric, beside, draw_panels
from fedassay.figures.style import Drawn


def incentives(results: Results) -> Drawn:
    names = {"alone_loss": "local", "fact_loss": "FACT", "loss": "federated"}
    table = results.table("runs").dropna(subset="fact_loss").rename(columns=names)
    table = table.melt(["seed", *results.varied], list(names.values()), "account", "mean_loss")
    layout = beside(table, results.varied, "account", kind="bars", x_label="")
    caption = (
        "Agents' mean test loss when they train alone, their net cost under FACT (local loss, less "
        "the reward, plus the penalty), and the federation's loss without payments. Lower is "
        f"better. {INTERVALS}"
    )
    return Drawn(*draw_panels(table, [Metric("mean_loss", "Loss or net cost")], layout), caption)


def settlement(results: Results) -> Drawn:
    names = {"improvement": "fee", "reward": "expected prize", "payout": "prize paid"}
    table = results.table("clients").dropna(subset="reward").rename(columns=names)
    table = table.melt(["seed", "client", *results.varied], list(names.values()), "item", "amount")
    layout = Layout("client", "item", results.varied, x_label="Agent")
    caption = (
        "Each agent pays its improvement in test loss as a fee. One in three wins three times "
        "the expected prize, so the prize paid varies widely between seeds. "
        f"{INTERVALS}"
    )
    metric = Metric("amount", "Amount, in test loss", reference=0)
    return Drawn(*draw_panels(table, [metric], layout), caption)
