"""Plan what a team will spend on Claude Code."""
