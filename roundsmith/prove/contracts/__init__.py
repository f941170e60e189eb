"""What each function must do, for all arguments. A proof trusts these to say what the manual does."""
