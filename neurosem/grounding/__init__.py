"""The two-stream model of the thesis's chapter 4, and its trainer."""
