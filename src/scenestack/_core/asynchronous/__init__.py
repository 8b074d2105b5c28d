"""The part of the core that uses asyncio: tasks, timers and asynchronous scene changes."""
