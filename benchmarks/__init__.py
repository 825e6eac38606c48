"""Speed, memory and accuracy, measured on the installed product."""
