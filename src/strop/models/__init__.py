"""Calls models. Providers and their wrappers share one interface, `Model`.

`ModelFactory` puts a provider inside the wrappers for accounting, caching, the deadline, token
limits, retries, concurrency, the cost limit and metering, and returns a client for one `Role`.
"""
