"""What is minimised: a loss with its link, a penalty, and their objective on some rows."""
