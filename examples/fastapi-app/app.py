"""The application's pages, with the assistant mounted behind the same login."""

from typing import Annotated

import shop
from assistant import runtime
from fastapi import FastAPI, Form, HTTPException, Request
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates

from yada import Identity
from yada.service import create_app


def authenticate(request: Request) -> Identity | None:
    customer = shop.customer_for(request.cookies.get("login"))
    return Identity(user=customer, tenant="shop") if customer else None


shop.Base.metadata.create_all(shop.engine)
app = FastAPI(lifespan=runtime.lifespan)
app.mount("/assistant", create_app(runtime, authenticate=authenticate))
templates = Jinja2Templates(shop.HERE)


@app.get("/")
def home(request: Request):
    customer = shop.customer_for(request.cookies.get("login"))
    orders = shop.orders_of(customer) if customer else {}
    return templates.TemplateResponse(request, "page.html", {"customer": customer, "orders": orders})


@app.post("/login")
def log_in(request: Request, username: Annotated[str, Form()], password: Annotated[str, Form()]):
    if not (token := shop.log_in(username, password)):
        raise HTTPException(401, "The name or the password is wrong.")
    response = RedirectResponse("/", 303)
    response.set_cookie("login", token, httponly=True, samesite="lax", secure=request.url.scheme == "https")
    return response
