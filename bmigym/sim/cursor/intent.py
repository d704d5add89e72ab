"""The user in the loop: from what they have seen and done to what they intend.

Nothing here reads a decoder. The user knows their own commands and sees the cursor, late.
"""

import math

from bmigym.core.jit import kernel, subkernel
from bmigym.core.rng import near_normal, normal_pair, random_bits, uniform
from bmigym.sim.cursor.learning import learn, replan
from bmigym.sim.cursor.movement import slot
from bmigym.sim.cursor.state import Run


@subkernel
def reset_internal_model(run: Run) -> None:
    """The cursor has been put somewhere, and the user knows that it rests there."""
    run.state.goal_size = 0.0
    for i, axis in enumerate(run.axes):
        axis.goal = axis.model_position = axis.cursor
        axis.model_velocity = axis.velocity = axis.arm = 0.0
        for past in range(len(run.memory)):
            moment = run.memory[past, i]
            moment.cursor = moment.model_position = moment.believed = axis.cursor
            moment.velocity = moment.model_velocity = moment.command = moment.moving = 0.0
            moment.coming_velocity = moment.coming_click = 0.0


@subkernel
def draw_trial_traits(run: Run) -> None:
    """Draw this trial's reaction times, vigour and error of aim, which is a small turn."""
    settings, state, dims = run.settings, run.state, len(run.axes)
    key = random_bits(state.user_key, -1 - state.trial)
    slowness, vigour = normal_pair(key, 0)
    slower = math.exp(settings.reaction_spread * slowness)
    state.reaction = settings.reaction * slower
    state.click_reaction = settings.click_reaction * slower
    state.vigour = math.exp(settings.vigour_spread * vigour)
    squared = 1.0
    for i in range(dims):
        run.couplings[i, i].aim = 1.0
        for j in range(i):
            angle = settings.aim_spread * normal_pair(key, i * dims + j)[0] / math.sqrt(dims - 1)
            run.couplings[i, j].aim, run.couplings[j, i].aim = angle, -angle
            squared += 2 * angle**2 / dims
    for i in range(dims):
        for j in range(dims):
            run.couplings[i, j].aim /= math.sqrt(squared)


@subkernel
def remember(run: Run, frozen: bool) -> None:
    """Run the internal model on the last command, and note what it and the cursor did."""
    run.state.now += 1
    now, keep = slot(run, 0), run.state.model_keep
    for i, axis in enumerate(run.axes):
        axis.model_velocity = keep * axis.model_velocity + (1 - keep) * axis.expected
        if not frozen:
            axis.model_position += run.settings.bin_width * axis.model_velocity
        moment = run.memory[now, i]
        moment.cursor, moment.model_position = axis.cursor, axis.model_position
        moment.velocity = axis.model_velocity if frozen else axis.velocity
        moment.model_velocity, moment.moving = axis.model_velocity, 0.0 if frozen else 1.0
        moment.command, moment.believed = axis.command, axis.believed


@kernel(inline="always")
def intend(run: Run) -> None:
    """Set each axis's `believed`, `command` and `intent` for the coming bin."""
    settings, state = run.settings, run.state
    if settings.adaptation:
        learn(run)
        if state.step >= state.plan_ends:
            replan(run, 1)
    _predict_present(run)
    if (state.elapsed + 0.5) * settings.bin_width >= state.reaction:
        notice_target(run)

    squared = 0.0
    for axis in run.axes:
        squared += (axis.goal - axis.believed) ** 2
    reach = settings.reach * state.vigour  # A faster reach brakes sooner.
    per_metre = 1 / math.sqrt(squared + reach * reach)
    push = math.sqrt(squared) * per_metre
    for axis in run.axes:
        axis.desired = settings.speed * state.vigour * per_metre * (axis.goal - axis.believed)
        axis.desired -= settings.damping * (1 - push) * axis.believed_velocity
    _plan_command(run)
    _add_motor_noise(run, settings.holding_noise + (1 - settings.holding_noise) * push)


@subkernel
def notice_target(run: Run) -> None:
    run.state.goal_size = run.state.target_size
    for axis in run.axes:
        axis.goal = axis.target


@subkernel
def _predict_present(run: Run) -> None:
    """A Smith predictor: the model's present, corrected by its error when it was last checked."""
    settings, state, share = run.settings, run.state, run.settings.lead_share
    last_seen = slot(run, settings.delay)
    planned = slot(run, settings.delay + settings.lead)
    before = slot(run, settings.delay + settings.lead + 1)
    for i, axis in enumerate(run.axes):
        seen, then, earlier = (
            run.memory[last_seen, i],
            run.memory[planned, i],
            run.memory[before, i],
        )
        velocity = then.model_velocity + share * (earlier.model_velocity - then.model_velocity)
        position = then.model_position + share * (earlier.model_position - then.model_position)
        surprise = seen.velocity - velocity
        axis.believed_velocity = axis.model_velocity + state.model_left * surprise
        axis.believed = axis.model_position + seen.cursor - position + state.model_travel * surprise


@subkernel
def _plan_command(run: Run) -> None:
    """The `command` that should give the `desired` velocity, and the velocity `expected` of it."""
    axes, couplings, squared = run.axes, run.couplings, 0.0
    for i, axis in enumerate(axes):
        axis.expected = axis.bias  # So far, what the cursor would do with no command.
        for j, other in enumerate(axes):
            axis.expected += couplings[i, j].pull * other.believed
    for i, axis in enumerate(axes):
        axis.command = 0.0
        for j, other in enumerate(axes):
            axis.command += couplings[i, j].inverse * (other.desired - other.expected)
        squared += axis.command**2
    # Re-aiming picks among the commands that the user already has; it adds no strength.
    strength = run.settings.speed * run.state.vigour
    if squared > strength**2:
        for axis in axes:
            axis.command *= strength / math.sqrt(squared)
    for i, axis in enumerate(axes):
        for j, other in enumerate(axes):
            axis.expected += couplings[i, j].gain * other.command


@subkernel
def _add_motor_noise(run: Run, share: float) -> None:
    settings, state, dims = run.settings, run.state, len(run.axes)
    fresh = settings.noise_fresh if state.step else settings.noise_start
    for i, axis in enumerate(run.axes):
        draw = near_normal(state.user_key, state.step * dims + i)
        axis.noise = settings.noise_keep * axis.noise + fresh * draw
        axis.intent = share * axis.noise
        for j, other in enumerate(run.axes):
            axis.intent += run.couplings[i, j].aim * other.command


@subkernel
def intend_click(run: Run) -> None:
    """Press a reaction time after believing the cursor to be on the goal, or by a slip."""
    settings, state = run.settings, run.state
    squared = farthest = 0.0
    for axis in run.axes:
        squared += (axis.goal - axis.believed) ** 2
        farthest = max(farthest, abs(axis.goal - axis.believed))
    on_goal = (math.sqrt(squared) if settings.circle else farthest) < state.goal_size / 2
    state.time_on_goal = state.time_on_goal + settings.bin_width if on_goal else 0.0
    if uniform(state.link_key, -1 - state.step) < settings.slip_chance:
        state.slip_ends = state.step + settings.slip_length
    state.click = state.time_on_goal > state.click_reaction or state.step < state.slip_ends
