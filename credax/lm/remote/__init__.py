"""Models behind OpenAI-compatible servers.

An `agent` has its `caller` run jobs: a chat, or a `likelihood`. A job posts to the `server`, which
paces and retries it, over a `connection`, which says what went wrong.
"""

from credax.lm.remote.agent import RemoteAgent as RemoteAgent
