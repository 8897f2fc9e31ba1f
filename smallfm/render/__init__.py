"""The matplotlib renderer, and the files that it writes."""

lazy from smallfm.render.encode import animate
lazy from smallfm.render.gallery import figures
lazy from smallfm.render.talks import talk
lazy from smallfm.scenes.scene import Scene

__all__ = ["Scene", "animate", "figures", "talk"]
