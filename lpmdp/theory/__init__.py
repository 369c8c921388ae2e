"""The constants and claims of Neufeld and Sester, and their verification."""
