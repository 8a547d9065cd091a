"""Which strategies can do with the mean alone."""

from flwr.serverapp.strategy import FedAdagrad, FedAdam, FedAvg, FedAvgM, FedYogi, Strategy
from flwr.serverapp.strategy.strategy_utils import aggregate_metricrecords

from hushsum._errors import OptionsError

# Each of these gives the same for one reply that holds the mean as for all replies.
OF_THE_MEAN = (Strategy, FedAvg, FedAvgM, FedAdam, FedYogi, FedAdagrad)
STEPS = ("aggregate_train", "aggregate_evaluate")
METRIC_FUNCTIONS = ("train_metrics_aggr_fn", "evaluate_metrics_aggr_fn")


def check(strategy: Strategy, needs_only_mean: bool) -> None:
    """Refuse a strategy that would silently turn into another if it saw only the mean."""
    name, own = type(strategy).__name__, []
    if not isinstance(strategy, Strategy):
        raise OptionsError(
            f"a {name} is no strategy of the Message API; take one from flwr.serverapp.strategy"
        )
    if type(strategy).start is not Strategy.start:
        raise OptionsError(
            f"{name} has a `start` of its own, which would not run; "
            f"move it to a subclass of SecureStrategy"
        )
    for kind in type(strategy).__mro__:
        steps = [step for step in STEPS if step in vars(kind) and kind not in OF_THE_MEAN]
        if steps and kind.__module__.startswith("flwr."):
            raise OptionsError(
                f"{kind.__name__} needs each client's reply, and would get only their mean"
            )
        own += steps
    own += [step for step in STEPS if step in vars(strategy)]
    own += [
        it
        for it in METRIC_FUNCTIONS
        if getattr(strategy, it, aggregate_metricrecords) is not aggregate_metricrecords
    ]
    if own and not needs_only_mean:
        raise OptionsError(
            f"{name} has its own {own[0]}, which will get one reply that holds the weighted mean; "
            "if that is all it needs, give SecureStrategy needs_only_mean=True"
        )
