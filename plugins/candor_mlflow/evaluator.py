"""The `candor` evaluator for ``mlflow.models.evaluate``. Imported by every use of that function."""

from typing import Any

from mlflow.models.evaluation.base import EvaluationResult, ModelEvaluator

from candor_registry._utils.environment import switch_off_telemetry


class CandorEvaluator(ModelEvaluator):
    """Scores a model of the type "encoder" with CANDOR, and logs the gate's verdict."""

    def __init__(self) -> None:
        switch_off_telemetry()  # MLflow starts the run, and reports it, before it calls `evaluate`

    @classmethod
    def can_evaluate(cls, *, model_type: Any, evaluator_config: Any, **kwargs: Any) -> bool:
        return bool(model_type == "encoder")

    def evaluate(
        self,
        *,
        model_type: Any,
        dataset: Any,
        run_id: str,
        evaluator_config: dict[str, Any],
        model: Any = None,
        predictions: str | None = None,
        **kwargs: Any,
    ) -> EvaluationResult:
        from candor_mlflow.evaluation import evaluate_table

        metrics = evaluate_table(dataset, model, predictions, evaluator_config, run_id)
        return EvaluationResult(metrics=metrics, artifacts={}, run_id=run_id)
