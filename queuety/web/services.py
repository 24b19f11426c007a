"""What routes ask for by annotation."""

from typing import Annotated, Any

from fastapi import Depends, Request

from queuety.client import Queuety
from queuety.client.debugging import Debugger


def _shared(name: str) -> Any:
    async def find(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(find)


Client = Annotated[Queuety, _shared("client")]
Debugging = Annotated[Debugger, _shared("debugger")]
