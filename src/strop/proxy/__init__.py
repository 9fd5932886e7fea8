"""A recording proxy on loopback, between an unmodified application and its model providers.

    async with MeteredBackend(factory) as backend, RecordingProxy(backend) as proxy:
        async with proxy.open_session(RolloutContext(rollout_id)) as session:
            await run_application(env=os.environ | session.environment)
        steps = session.calls

Responses are buffered, including streams, so that they can be retried and stored before the
application reads them.
"""
