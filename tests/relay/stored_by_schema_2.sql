-- Rows as a release with migrations 1 and 2 writes them. Never regenerate this file; add another beside it.

INSERT INTO runs VALUES
(1, 'resp_01a2d6bd9e10742a844400bd13dc7c06', 'response', 'local', 'grok-4.6', 'completed', 'bf8a0ff1b8a54fe392137747f1b751a3', 'resp_01a2d6bd9e10742a844400bd13dc7c06', 'Weather here?', 1798899080720, 1798899080720, 1798899080735, 1798899080736, 1798899080745, NULL, '{"params":[{"id":"effort","value":"high"},{"id":"fast","value":"false"}],"ignored":[],"stored":true,"context":{"input_tokens":1607,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":7,"reasoning_tokens":0,"charged_cents":null,"cost_cents":null,"estimated":true},"cursor_tools":[],"tool_calls":["weather"],"continuation":"new","client_wait_ms":null,"sent_bytes":798}', 0),
(2, 'resp_01a2d6bd9e317368ab0a6be947a7d716', 'response', 'local', 'grok-4.6', 'completed', 'bf8a0ff1b8a54fe392137747f1b751a3', 'resp_01a2d6bd9e10742a844400bd13dc7c06', 'Weather here?', 1798899080753, 1798899080753, 1798899080753, 1798899080763, 1798899080768, NULL, '{"params":[{"id":"effort","value":"high"},{"id":"fast","value":"false"}],"ignored":[],"stored":true,"context":{"input_tokens":1620,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":2,"reasoning_tokens":0,"charged_cents":null,"cost_cents":null,"estimated":true},"cursor_tools":[],"tool_calls":[],"continuation":"resumed","client_wait_ms":6,"sent_bytes":3}', 0),
(3, 'resp_01a2d6bd9e44709a9fd0eb8ce0ee5d5e', 'response', 'local', 'grok-4.6', 'failed', 'bf8a0ff1b8a54fe392137747f1b751a3', 'resp_01a2d6bd9e44709a9fd0eb8ce0ee5d5e', 'Fail', 1798899080772, 1798899080772, 1798899080778, NULL, 1798899080779, '{"code":"run_failed","message":"Cursor ended the run with an error: Overloaded","param":null}', '{"params":[{"id":"effort","value":"high"},{"id":"fast","value":"false"}],"ignored":[],"stored":true,"context":null,"cursor_tools":[],"tool_calls":[],"continuation":"new","client_wait_ms":null,"sent_bytes":4}', 0),
(4, 'job_01a2d6bda064766bb65c491f9a3c7344', 'worker', 'local', 'grok-4.6', 'completed', 'bc3b12ce5cda474e9b9760f1368cd0f3', 'agent-6c951caa-2e4b-4b33-8bd8-01ee4caae6d8', 'Renew a.txt', 1798899081316, 1798899081316, 1798899081337, 1798899081348, 1798899081357, NULL, '{"params":[{"id":"effort","value":"xhigh"},{"id":"fast","value":"false"}],"ignored":[],"stored":false,"context":null,"cursor_tools":[],"tool_calls":[],"continuation":null,"client_wait_ms":null,"sent_bytes":0,"cwd":"/srv/project","scope":["a.txt"]}', 0);

INSERT INTO upstream_runs VALUES
('01a2d6bd9e1170ee8acb73f5033b86b0', 2, 'agent-d9bf986f-6c7d-40cc-bedf-68ef4ad84740', 0, 'grok-4.6', 1798899080721, 900, 0, 0, 40, 0, NULL, NULL, 0),
('01a2d6bd9e457233ae36e889eaaee56e', 3, 'agent-97cf2b7a-ac80-4b79-a3e8-322bb684aaae', 0, 'grok-4.6', 1798899080773, 0, 0, 0, 0, 0, NULL, NULL, NULL),
('01a2d6bda064766bb65c4920df6ff9af', 4, 'agent-6c951caa-2e4b-4b33-8bd8-01ee4caae6d8', 0, 'grok-4.6', 1798899081316, 262, 0, 0, 2, 0, NULL, NULL, 1);

INSERT INTO documents VALUES
(x'206ddd4fe9ef30bcc0b0f9c1a2c33f75', '{"instructions":"Be brief.","tools":[{"type":"function","name":"weather","description":null,"parameters":null,"strict":null}]}'),
(x'3210bc49dbae4b89282c6e3307e7f87d', '{"previous_response_id":null,"tool_choice":"auto","parallel_tool_calls":true,"text":{"format":{"type":"text"}},"reasoning":null,"max_output_tokens":null,"store":true,"metadata":{},"prompt_cache_key":null,"safety_identifier":null,"temperature":1.0,"top_p":1.0,"presence_penalty":0.0,"frequency_penalty":0.0,"top_logprobs":0,"max_tool_calls":null,"truncation":"disabled","service_tier":"default","background":false}'),
(x'24008c29b288d477a18353747eb3916b', '{"message":{"role":"user","content":[{"text":"Weather here?"},{"image":{"inline":{"mime_type":"image/png","base64":"iVBORw0KGgo="}}}]}}'),
(x'1e3f9acd81dc32e8fc42abdf6159e3aa', '{"reasoning":"Look it up."}'),
(x'13bf113d068eabe87c4748055a0c4d87', '{"tool_call":{"call_id":"call_4f9a191d847d45fda7ec1d11","namespace":null,"name":"weather","arguments":"{\"city\":\"Oslo\"}","freeform":false}}'),
(x'245e57907534aa7f0111f212d3b77126', '{"previous_response_id":"resp_01a2d6bd9e10742a844400bd13dc7c06","tool_choice":"auto","parallel_tool_calls":true,"text":{"format":{"type":"text"}},"reasoning":null,"max_output_tokens":null,"store":true,"metadata":{},"prompt_cache_key":null,"safety_identifier":null,"temperature":1.0,"top_p":1.0,"presence_penalty":0.0,"frequency_penalty":0.0,"top_logprobs":0,"max_tool_calls":null,"truncation":"disabled","service_tier":"default","background":false}'),
(x'389f06ef2c564fc67876381f04caf5e4', '{"tool_output":{"call_id":"call_4f9a191d847d45fda7ec1d11","content":[{"text":"wet"}]}}'),
(x'6959b413a4e7a5c0307c2059260cb4fc', '{"message":{"role":"assistant","content":[{"text":"Rain."}]}}'),
(x'dfeec83189bbbeb4958fd906f97658cd', '{"instructions":null,"tools":[]}'),
(x'5e4b4fdb3b3a2e075576c5d9cc13286e', '{"message":{"role":"user","content":[{"text":"Fail"}]}}'),
(x'6d6d926101d61b758c210d00cda0d557', '{"cwd":"/srv/project","allowed_files":["a.txt"],"constraints":["Be kind"],"checks":["true"],"risk":"medium","readonly":false,"subagent":null,"model":{"id":"grok-4.6","params":[{"id":"effort","value":"xhigh"},{"id":"fast","value":"false"}]}}'),
(x'9e47e808650c12381ebbd28a58521bae', '{"message":{"role":"user","content":[{"text":"Renew a.txt"}]}}'),
(x'adb004a27c740545a5d5337526311991', '{"message":{"role":"assistant","content":[{"text":"Renewed."}]}}'),
(x'224a28af219cb9d0c9c4e5a82b263cdb', '{"changes":[{"path":"a.txt","kind":"modified","observed":true,"changed_again":false,"before":{"was":{"digest":[135,184,106,159,158,6,0,125,200,139,239,11,146,216,240,70,226,121,92,189,178,92,33,26,79,35,38,87,14,43,130,12],"mode":420,"is_link":false}},"after":{"digest":[121,209,216,218,11,98,80,53,205,191,201,213,24,65,3,8,97,185,244,207,124,90,187,228,66,168,209,62,252,53,33,112],"mode":420,"is_link":false},"lines":{"added":1,"removed":1},"diff":"@@ -1 +1 @@\n-old\n+new\n"}],"out_of_scope":[],"checks":[{"command":"true","outcome":"passed"}],"notes":[]}');

INSERT INTO links VALUES
(x'1ba7abee7fe9e10ff559cbf4a702dc0e', NULL, x'dfeec83189bbbeb4958fd906f97658cd'),
(x'4141fc47b26d4240f7ad6829c51e5b3f', NULL, x'24008c29b288d477a18353747eb3916b'),
(x'4199b531bcea6edb181747dc2cc78a53', x'8a5734df4aae5fad2f475c674bf2e4ef', x'3210bc49dbae4b89282c6e3307e7f87d'),
(x'44cc2813b07347533bf6fd59c5b98f38', NULL, x'6959b413a4e7a5c0307c2059260cb4fc'),
(x'562855b49c67e61fc9e11938d949a9fb', NULL, x'adb004a27c740545a5d5337526311991'),
(x'6ebab464afc4de58c9ae0a057c582628', x'1ba7abee7fe9e10ff559cbf4a702dc0e', x'3210bc49dbae4b89282c6e3307e7f87d'),
(x'774d4ee0376bfaa095750ef36d20debb', x'f9ccb5de6a1b6dd0b495c4bd676ade83', x'389f06ef2c564fc67876381f04caf5e4'),
(x'829018a5f0fbf6f525fcfd0ce41626e6', NULL, x'9e47e808650c12381ebbd28a58521bae'),
(x'8a5734df4aae5fad2f475c674bf2e4ef', NULL, x'206ddd4fe9ef30bcc0b0f9c1a2c33f75'),
(x'8c1a82317f573afb6a3ea3b2919d6c9b', NULL, x'1e3f9acd81dc32e8fc42abdf6159e3aa'),
(x'ab12cad25c97f3dec4187007bc3c22da', x'8c1a82317f573afb6a3ea3b2919d6c9b', x'13bf113d068eabe87c4748055a0c4d87'),
(x'c6c8b52cdd565f69d5a84ec6f5365f63', NULL, x'224a28af219cb9d0c9c4e5a82b263cdb'),
(x'd2ee2c457ab4c7cc2cdf3bf76122ab45', NULL, x'5e4b4fdb3b3a2e075576c5d9cc13286e'),
(x'df5592519cd7c9d2cb2118c333a60c17', x'8a5734df4aae5fad2f475c674bf2e4ef', x'245e57907534aa7f0111f212d3b77126'),
(x'f0109b86a9ce20aca025bb026707d8fd', NULL, x'6d6d926101d61b758c210d00cda0d557'),
(x'f9ccb5de6a1b6dd0b495c4bd676ade83', x'4141fc47b26d4240f7ad6829c51e5b3f', x'13bf113d068eabe87c4748055a0c4d87');

INSERT INTO run_parts VALUES
(1, 'input', x'4141fc47b26d4240f7ad6829c51e5b3f'),
(1, 'request', x'4199b531bcea6edb181747dc2cc78a53'),
(2, 'output', x'44cc2813b07347533bf6fd59c5b98f38'),
(4, 'output', x'562855b49c67e61fc9e11938d949a9fb'),
(3, 'request', x'6ebab464afc4de58c9ae0a057c582628'),
(2, 'input', x'774d4ee0376bfaa095750ef36d20debb'),
(4, 'input', x'829018a5f0fbf6f525fcfd0ce41626e6'),
(1, 'output', x'ab12cad25c97f3dec4187007bc3c22da'),
(4, 'evidence', x'c6c8b52cdd565f69d5a84ec6f5365f63'),
(3, 'input', x'd2ee2c457ab4c7cc2cdf3bf76122ab45'),
(2, 'request', x'df5592519cd7c9d2cb2118c333a60c17'),
(4, 'request', x'f0109b86a9ce20aca025bb026707d8fd');

INSERT INTO originals VALUES
(4, x'87b86a9f9e06007dc88bef0b92d8f046e2795cbdb25c211a4f2326570e2b820c', x'6f6c640a');

UPDATE preferences SET body = '{"gateway_model":{"id":"composer-2.5","params":[{"id":"fast","value":"false"}]},"delegate_model":{"id":"grok-4.6","params":[{"id":"effort","value":"xhigh"}]},"keep_all_text":true,"retention_days":null}';
