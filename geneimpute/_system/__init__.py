"""The operating system: threads, memory, instruction sets and files."""
