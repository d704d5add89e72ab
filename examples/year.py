"""What is a softer probe worth, in bits a second, over a year? See docs/strain-model.md."""

from dataclasses import replace

from bmigym import Subject
from bmigym.bench import calibrate, evaluate
from bmigym.biomech import Implant, StrainMonitor, StrainSimulator
from bmigym.sim.strain import ExponentialLoss, StrainDamage
from bmigym.viz.figures import new_figure, save_figure

PROBES = {"Soft hydrogel, 5 kPa": 5e3, "Silicon, 179 GPa": 179e9}
DECODERS = {"kf": "KF", "refit": "ReFIT", "rti": "self-recalibrating"}
DAYS = [0, 60, 120, 180, 240, 300, 365]
FAILING = ExponentialLoss(half_dose=1e5)  # 25 times as fast as the default law.

subject = replace(Subject.synthetic(seed=0), drift=None)  # So that only the strain changes it.
decoders = {name: calibrate(name, subject, seed=0, tune=True) for name in DECODERS}  # On day 0.
figure, axes = new_figure(1, 2, sharey=True)
for axis, (probe, modulus) in zip(axes, PROBES.items(), strict=True):
    implant = Implant(probe_modulus=modulus, standoff=0.4e-3, support="skull")
    monitor = StrainMonitor.train(StrainSimulator(implant, elements=1), samples=32, spread=35e-6)
    usual, worn = (
        subject.changed(StrainDamage(monitor, law)) for law in (ExponentialLoss(), FAILING)
    )
    left = [f"{each.on_day(365).quality.mean():.0%}" for each in (usual, worn)]
    print(f"{probe}: {left[0]} of the signal is left after a year, or {left[1]} if it is failing")
    for name, decoder in decoders.items():
        results = [evaluate(decoder, worn.on_day(day), 500, runs=4, record=False) for day in DAYS]
        rates = [result.summary()["throughput"] for result in results]
        axis.plot(DAYS, rates, marker="o", label=DECODERS[name])
        print(f"  {DECODERS[name]:20}", *(f"{rate:.2f}" for rate in rates))
    axis.set(title=probe, xlabel="days since implantation")
axes[0].set(ylabel="bits a second", ylim=(0, None))
axes[0].legend(frameon=False)
save_figure(figure, "results/year.png")
