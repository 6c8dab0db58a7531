-- A command that the bot answered with a question.

INSERT INTO commands (issue, keys, owner, replies) VALUES ('gpu-org/kernels#2', '{"depth":"release"}', 'github:7', 0);
