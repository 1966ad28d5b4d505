import asyncio
import inspect


async def until(condition, timeout=200):
    """The first true value that `condition` gives. It may be a coroutine function."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.1)
