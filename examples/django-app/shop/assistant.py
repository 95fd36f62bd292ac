"""The assistant: one read, and one write with its check, preview and receipt."""

import os

from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import transaction

from shop.models import Order, Receipt
from yada import Agent, Applied, Change, Context, Identity, NotApplied, Preview, Refused, Runtime, read, write
from yada.testing import Fake, call


@read
def my_orders(ctx: Context) -> list[dict]:
    """List the user's orders, each with its status."""
    return list(Order.objects.filter(customer=ctx.identity.user).values("id", "status"))


@write
@transaction.atomic  # the receipt and the change commit together, or neither does
def cancel_order(ctx: Context, order: int) -> None:
    """Cancel an open order."""
    Receipt.objects.create(pk=ctx.operation_id, applied=True)  # fails if a lookup has closed the id
    if not Order.objects.filter(pk=order, status=ctx.state_version).update(status="cancelled"):
        raise Refused("The order has changed.")


@cancel_order.authorize
def is_own_order(ctx: Context, order: int) -> bool:
    return Order.objects.filter(pk=order, customer=ctx.identity.user).exists()


@cancel_order.preview
def preview_cancellation(order: int) -> Preview:
    if (status := Order.objects.get(pk=order).status) != "open":
        raise Refused(f"The order is {status}.")
    return Preview(f"Cancel order {order}", version=status, changes=[Change("Status", status, "cancelled")])


@cancel_order.receipt
def find_receipt(ctx: Context) -> Applied | NotApplied:
    receipt, _ = Receipt.objects.get_or_create(pk=ctx.operation_id, defaults={"applied": False})
    return Applied() if receipt.applied else NotApplied()


def if_still_active(who: Identity) -> Identity | None:
    return who if get_user_model().objects.filter(pk=who.user, is_active=True).exists() else None


script = Fake([call("my_orders"), call("cancel_order", order=1), "That was a script. Set MODEL to use a real model."])
agent = Agent(os.environ.get("MODEL") or script, instructions="You help with orders.", tools=[my_orders, cancel_order])
runtime = Runtime(agent, store=f"sqlite:///{settings.BASE_DIR}/yada.db", refresh_identity=if_still_active)
