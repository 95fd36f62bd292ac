"""The application's data and login, as they were before it had an assistant."""

import hashlib
import hmac
import secrets
import sys
import time
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

HERE = Path(__file__).parent
LOGIN_SECONDS = 8 * 3600

engine = sa.create_engine(f"sqlite:///{HERE}/shop.db")


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    name: Mapped[str] = mapped_column(primary_key=True)
    salt: Mapped[bytes]
    password_hash: Mapped[bytes]


class Login(Base):
    __tablename__ = "logins"
    token: Mapped[str] = mapped_column(primary_key=True)
    customer: Mapped[str]
    expires_at: Mapped[float]


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[str]
    status: Mapped[str] = mapped_column(default="open")


def orders_of(customer: str) -> dict[int, str]:
    with Session(engine) as db:
        return {order.id: order.status for order in db.scalars(sa.select(Order).filter_by(customer=customer))}


def log_in(name: str, password: str) -> str | None:
    with Session(engine) as db, db.begin():
        customer = db.get(Customer, name)
        if not (customer and hmac.compare_digest(customer.password_hash, _hash(password, customer.salt))):
            return None
        db.add(Login(token=(token := secrets.token_urlsafe()), customer=name, expires_at=time.time() + LOGIN_SECONDS))
        return token


def customer_for(token: str | None) -> str | None:
    with Session(engine) as db:
        return db.scalar(sa.select(Login.customer).where(Login.token == token, Login.expires_at > time.time()))


def _hash(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5)


if __name__ == "__main__":  # adds a customer with one order
    name, password, salt = sys.argv[1], sys.argv[2], secrets.token_bytes(16)
    Base.metadata.create_all(engine)
    with Session(engine) as db, db.begin():
        db.add_all([Customer(name=name, salt=salt, password_hash=_hash(password, salt)), Order(customer=name)])
