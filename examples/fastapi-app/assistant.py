"""The assistant: one read, and one write with its check, preview and receipt."""

import os

import sqlalchemy as sa
from shop import HERE, Base, Order, engine, orders_of

from yada import Agent, Applied, Change, Context, NotApplied, Preview, Refused, Runtime, read, write
from yada.backend import Receipts
from yada.testing import Fake, call

receipts = Receipts(Base.metadata)


@read
def my_orders(ctx: Context) -> dict[int, str]:
    """List the user's orders, each with its status."""
    return orders_of(ctx.identity.user)


@write
def cancel_order(ctx: Context, order: int) -> None:
    """Cancel an open order."""
    with engine.begin() as db:  # the receipt and the change commit together, or neither does
        if receipts.claim(db, ctx.operation_id):
            return
        as_approved = sa.update(Order).filter_by(id=order, status=ctx.state_version)
        if not db.execute(as_approved.values(status="cancelled")).rowcount:
            raise Refused("The order has changed.")
        receipts.record(db, ctx.operation_id, None)


@cancel_order.authorize
def is_own_order(ctx: Context, order: int) -> bool:
    return order in orders_of(ctx.identity.user)


@cancel_order.preview
def preview_cancellation(ctx: Context, order: int) -> Preview:
    if (status := orders_of(ctx.identity.user)[order]) != "open":
        raise Refused(f"The order is {status}.")
    return Preview(f"Cancel order {order}", version=status, changes=[Change("Status", status, "cancelled")])


@cancel_order.receipt
def find_receipt(ctx: Context) -> Applied | NotApplied:
    with engine.connect() as db:
        return receipts.receipt(db, ctx.operation_id)


script = Fake([call("my_orders"), call("cancel_order", order=1), "That was a script. Set MODEL to use a real model."])
agent = Agent(os.environ.get("MODEL") or script, instructions="You help with orders.", tools=[my_orders, cancel_order])
runtime = Runtime(agent, store=f"sqlite:///{HERE}/yada.db")
