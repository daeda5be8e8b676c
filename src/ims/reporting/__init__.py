"""From a finding to a bug report."""
