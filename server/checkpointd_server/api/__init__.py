"""What every call goes through, however it arrived: access, admission, parsing and the audit log."""
