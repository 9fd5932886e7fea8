"""The schemas of the stored formats, and every migration between them.

The keys in these schemas are released, so they keep their spelling when the code's names change.
`strop.base.events` has the schemas of the events.
"""
