"""The closed forms of the 2-D Ising field."""

from mrfisher.exact.ising_free import offer_free
from mrfisher.exact.ising_torus import offer_torus
from mrfisher.exact.offer import Declined, Offer
from mrfisher.exact.rectangle import as_rectangle
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats


def offer_closed_form(model: Model, theta: Floats, rtol: float, rival: float) -> Offer:
    rectangle = as_rectangle(model)
    if model.states > 2 or rectangle.external.any() or rectangle.couplings[2:].any():
        raise Declined("needs 2 states, 4 neighbours and no external field")
    if all(rectangle.periodic):
        return offer_torus(rectangle, theta, rtol)
    if any(rectangle.periodic):
        raise Declined("needs a torus or free edges all round")
    return offer_free(rectangle, theta, rtol)
