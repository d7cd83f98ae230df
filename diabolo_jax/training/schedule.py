"""How long to train on a given number of photos."""

from dataclasses import replace

from diabolo_jax.settings import Settings

MIN_STEPS = 500
HEAD_STEPS, HEAD_PASSES = 60, 6


def with_schedule(settings: Settings, photos: int) -> Settings:
    """Fills in `train.steps` where the config leaves it 0, and says so."""
    if settings.train.steps:
        return settings
    batch = settings.data.batch_interactions
    if settings.model.is_pretrained:  # A head that starts trained needs few.
        steps = int(round(HEAD_STEPS + HEAD_PASSES * photos / batch, -1))
    else:
        passes = 40 * (1000 / photos) ** 0.2  # 63 over 100 photos, 40 over 1,000, 25 over 10,000.
        steps = max(MIN_STEPS, int(round(passes * photos / batch, -2)))
    print(
        f"Schedule: {steps:,} steps of {batch} photos, or {steps * batch / photos:,.0f} passes "
        f"over the {photos:,} training photos. --config.train.steps=N sets another length."
    )
    # Nothing else follows the length, so that the run can be resumed with more steps.
    return replace(settings, train=replace(settings.train, steps=steps))
