"""`verify`, `sweep`, `curve`, `certify` and `check`."""

import families
from timing import Call

import lpmdp
from lpmdp import Wasserstein

BALL = Wasserstein("3/10")


def queue(size):
    return lpmdp.load("queue-admission", capacity=size - 1)


def tandem(size):
    return families.tandem_queues(size).model(0.9)


def verifying(build, **options):
    def prepare(size):
        model = build(size)
        return lambda: str(lpmdp.verify(model, BALL, **options))

    return prepare


def sweeping(attribute):
    def prepare(size):
        model = queue(size)
        return lambda: getattr(lpmdp.sweep(model, "0:1:0.05"), attribute)

    return prepare


def sweeping_radii(count):
    model = queue(10)
    return lambda: lpmdp.sweep(model, f"0:1:1/{count - 1}").value


def tracing(**options):
    def prepare(size):
        model = queue(size)
        return lambda: str(lpmdp.curve(model, **options))

    return prepare


def every_radius(size):
    model = queue(size).replace(discount=0.25)
    return lambda: str(lpmdp.verify(model, all_radii=True))


def certifying(size):
    model = queue(size)
    return lambda: lpmdp.certify(model, BALL)


def checking(size):
    lpmdp.certify(queue(size), BALL).save("proof.json")
    return lambda: lpmdp.check("proof.json")


CALLS = [
    Call("verify", "states on a line", 5, 3_000, verifying(queue)),
    Call("verify", "states in a plane", 9, 1_000, verifying(tandem)),
    Call("verify(exact=True)", "states", 5, 10, verifying(queue, exact=True, backend="compiled")),
    Call("sweep", "states", 5, 1_000, sweeping("value")),
    Call("sweep", "radii", 3, 300, sweeping_radii),
    Call("sweep().slope", "states", 5, 300, sweeping("slope")),
    Call("sweep().switches", "states", 5, 100, sweeping("switches")),
    Call("curve", "states", 2, 2, tracing(up_to=1)),
    Call("curve(horizon=5)", "states", 2, 2, tracing(up_to=1, horizon=5)),
    Call("curve(over='discount')", "states", 2, 3, tracing(over="discount")),
    Call("verify(all_radii=True)", "states", 2, 2, every_radius),
    Call("certify", "states", 5, 20, certifying),
    Call("check", "states", 5, 20, checking),
]
