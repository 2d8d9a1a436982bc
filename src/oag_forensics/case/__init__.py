"""The objects that users hold. They join the layers below, and add no logic of their own."""
