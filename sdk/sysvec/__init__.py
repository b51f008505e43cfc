"""The SysVec client."""
