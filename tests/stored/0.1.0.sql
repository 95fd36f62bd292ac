BEGIN TRANSACTION;
CREATE TABLE yada_conversations (
	id VARCHAR(40) NOT NULL, 
	tenant VARCHAR(255) NOT NULL, 
	user_id VARCHAR(255) NOT NULL, 
	agent VARCHAR(255) NOT NULL, 
	thread_key VARCHAR(64), 
	format INTEGER NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	seq BIGINT NOT NULL, 
	epoch BIGINT NOT NULL, 
	status VARCHAR(40), 
	due_at DOUBLE, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "yada_conversations" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286','acme','ann','default','cf08a87b29b8299127d8da6af5efb1a953d250af863200f4005840ae3f1248c4',1,1799078567.45798,11,4,NULL,NULL,'{"id":"cnv_1a2e1705e1e9dab627e54bf64a3d286","tenant":"acme","user":"ann","agent":"default","title":"5","thread_key":"cf08a87b29b8299127d8da6af5efb1a953d250af863200f4005840ae3f1248c4","created_at":1799078567.45798,"updated_at":1799078567.45798,"seq":11,"journal_seq":11,"epoch":4,"counted_at":1799078567.4690037}');
INSERT INTO "yada_conversations" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f','acme','ann','default','ded9fb1d0acb0d5a2c0fea85e4b4f8d13491c21a47d941e47d4d443ed065fb55',1,1.79907856747101545331e+09,11,4,NULL,NULL,'{"id":"cnv_1a2e1705e2f090cc24d0e1ce5cc491f","tenant":"acme","user":"ann","agent":"default","title":"13","thread_key":"ded9fb1d0acb0d5a2c0fea85e4b4f8d13491c21a47d941e47d4d443ed065fb55","created_at":1799078567.4710155,"updated_at":1799078567.4710155,"seq":11,"journal_seq":11,"epoch":4,"counted_at":1799078567.4799874,"operation_ids":["op_1a2e1705e318528ea6033b085f1cab6"]}');
INSERT INTO "yada_conversations" VALUES('cnv_1a2e1705e3ae874f248684868b61e7e','acme','ann','default','c23e94c88f704c81ca1d7feabab4d7df986120d0ec0f6997302d50d440bc892f',1,1.79907856748199915884e+09,6,2,'waiting',2.69907856748401117326e+09,'{"id":"cnv_1a2e1705e3ae874f248684868b61e7e","tenant":"acme","user":"ann","agent":"default","title":"7","thread_key":"c23e94c88f704c81ca1d7feabab4d7df986120d0ec0f6997302d50d440bc892f","created_at":1799078567.4819992,"updated_at":1799078567.4819992,"seq":6,"journal_seq":6,"run":{"id":"run_1a2e1705e398319fa6c9405a471a3a6","conversation_id":"cnv_1a2e1705e3ae874f248684868b61e7e","agent":"default","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"status":"waiting","created_at":1799078567.4819992,"first_seq":1,"request_key":"c23e94c88f704c81ca1d7feabab4d7df986120d0ec0f6997302d50d440bc892f","request_digest":"d52b0aba5e0904bc7436becf92368062e3c2f52c0445514f297972c4dcdacafe","model":"fake:scripted","usage":{"input_tokens":10,"output_tokens":5},"rounds":1,"tool_calls":2,"tools":["balance","pay"],"active_seconds":0.003017425537109375},"epoch":2,"due_at":2699078567.484011,"counted_at":1799078567.4850166,"operation_ids":["op_1a2e1705e3c1f3e17a52e642596f68b"]}');
INSERT INTO "yada_conversations" VALUES('cnv_1a2e1705e4c65e67532fcbf5280dcb4','acme','ann','default','5f37ba8c5da0e81d337b889d05226d466e3c64174b384f3c91e95285f9aaf970',1,1.79907856750199508667e+09,1,1,'queued',1.79907856750199508667e+09,'{"id":"cnv_1a2e1705e4c65e67532fcbf5280dcb4","tenant":"acme","user":"ann","agent":"default","title":"Hello","thread_key":"5f37ba8c5da0e81d337b889d05226d466e3c64174b384f3c91e95285f9aaf970","created_at":1799078567.501995,"updated_at":1799078567.501995,"seq":1,"journal_seq":1,"run":{"id":"run_1a2e1705e4b0c9537a8dce0b41326f3","conversation_id":"cnv_1a2e1705e4c65e67532fcbf5280dcb4","agent":"default","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"created_at":1799078567.501995,"first_seq":1},"epoch":1,"due_at":1799078567.501995}');
CREATE TABLE yada_deltas (
	conversation_id VARCHAR(40) NOT NULL, 
	seq BIGINT NOT NULL, 
	run_id VARCHAR(40) NOT NULL, 
	commit_id BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (conversation_id, seq)
);
CREATE TABLE yada_journal (
	conversation_id VARCHAR(40) NOT NULL, 
	seq BIGINT NOT NULL, 
	run_id VARCHAR(40) NOT NULL, 
	commit_id BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (conversation_id, seq)
);
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',1,'run_1a2e1705e1a1aa44a81b0dd634c72da',1188438579103983335,1799078567.45798,'[{"kind":"asked","text":"5","page":{"tab":"payments"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',3,'run_1a2e1705e1a1aa44a81b0dd634c72da',8988901500110075716,1.7990785674599914551e+09,'[{"kind":"replied","message_id":"msg_1a2e1705e245a55d78e8608896c2e7c","text":"","calls":[{"name":"balance","arguments":"{}","id":"call_1_0"},{"name":"pay","arguments":"{\"amount\":5}","id":"call_1_1"}],"native":{"provider":"fake","model":"scripted","data":[{"signature":"c2ln"}]},"model":"fake:scripted","usage":{"input_tokens":10,"output_tokens":5}},{"kind":"call_started","call_id":"call_1_0","tool":"balance","title":"Balance"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',4,'run_1a2e1705e1a1aa44a81b0dd634c72da',4815502541725057234,1.79907856746200323105e+09,'[{"kind":"call_finished","call_id":"call_1_0","tool":"balance","result":"{\"balance\":\"100 €\"}","display":[{"chart":[100]}]}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',5,'run_1a2e1705e1a1aa44a81b0dd634c72da',7735742363909640789,1.799078567463009119e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e25d0dfb269fb7f25f3de16","run_id":"run_1a2e1705e1a1aa44a81b0dd634c72da","conversation_id":"cnv_1a2e1705e1e9dab627e54bf64a3d286","tool":"pay","title":"Pay","arguments":{"amount":5},"preview":{"summary":"Pay 5","version":"1","changes":[{"label":"Balance","before":100,"after":95}],"effects":["Emails the payee"],"irreversible":true},"digest":"cf388b890dd1b24a092f413745c44c285d8cd98cf4883cb1b5c0bea405970bbf","status":"proposed","created_at":"2027-01-04T16:02:47.463009Z","expires_at":"2055-07-13T08:02:47.463009Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"a63d34201704cbaa6a52647aca212ab1ae5fece542780288efe4f5f92fcd4103"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',6,'run_1a2e1705e1a1aa44a81b0dd634c72da',1564118116291144976,1.79907856746498060222e+09,'[{"kind":"parked"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',7,'run_1a2e1705e1a1aa44a81b0dd634c72da',3913408350533790474,1.79907856746598625178e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e25d0dfb269fb7f25f3de16","run_id":"run_1a2e1705e1a1aa44a81b0dd634c72da","conversation_id":"cnv_1a2e1705e1e9dab627e54bf64a3d286","tool":"pay","title":"Pay","arguments":{"amount":5},"preview":{"summary":"Pay 5","version":"1","changes":[{"label":"Balance","before":100,"after":95}],"effects":["Emails the payee"],"irreversible":true},"digest":"cf388b890dd1b24a092f413745c44c285d8cd98cf4883cb1b5c0bea405970bbf","status":"approved","created_at":"2027-01-04T16:02:47.463009Z","expires_at":"2055-07-13T08:02:47.463009Z","decision":"approved","decided_at":"2027-01-04T16:02:47.465986Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"a63d34201704cbaa6a52647aca212ab1ae5fece542780288efe4f5f92fcd4103"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',8,'run_1a2e1705e1a1aa44a81b0dd634c72da',3025543048556976486,1.79907856746699213986e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e25d0dfb269fb7f25f3de16","run_id":"run_1a2e1705e1a1aa44a81b0dd634c72da","conversation_id":"cnv_1a2e1705e1e9dab627e54bf64a3d286","tool":"pay","title":"Pay","arguments":{"amount":5},"preview":{"summary":"Pay 5","version":"1","changes":[{"label":"Balance","before":100,"after":95}],"effects":["Emails the payee"],"irreversible":true},"digest":"cf388b890dd1b24a092f413745c44c285d8cd98cf4883cb1b5c0bea405970bbf","status":"executing","created_at":"2027-01-04T16:02:47.463009Z","expires_at":"2055-07-13T08:02:47.463009Z","decision":"approved","decided_at":"2027-01-04T16:02:47.465986Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"a63d34201704cbaa6a52647aca212ab1ae5fece542780288efe4f5f92fcd4103","sent_at":1799078567.4669921,"send_deadline":1799078608.816992,"sent_without_receipt":true}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',9,'run_1a2e1705e1a1aa44a81b0dd634c72da',6023831383031930375,1.79907856746799802785e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e25d0dfb269fb7f25f3de16","run_id":"run_1a2e1705e1a1aa44a81b0dd634c72da","conversation_id":"cnv_1a2e1705e1e9dab627e54bf64a3d286","tool":"pay","title":"Pay","arguments":{"amount":5},"preview":{"summary":"Pay 5","version":"1","changes":[{"label":"Balance","before":100,"after":95}],"effects":["Emails the payee"],"irreversible":true},"digest":"cf388b890dd1b24a092f413745c44c285d8cd98cf4883cb1b5c0bea405970bbf","status":"succeeded","created_at":"2027-01-04T16:02:47.463009Z","expires_at":"2055-07-13T08:02:47.463009Z","decision":"approved","decided_at":"2027-01-04T16:02:47.465986Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"a63d34201704cbaa6a52647aca212ab1ae5fece542780288efe4f5f92fcd4103","sent_at":1799078567.4669921,"send_deadline":1799078608.816992,"sent_without_receipt":true,"result":"Paid.","settled_at":1799078567.467998,"settled_by":"response"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e1e9dab627e54bf64a3d286',11,'run_1a2e1705e1a1aa44a81b0dd634c72da',4339385081893683691,1.79907856746900367741e+09,'[{"kind":"replied","message_id":"msg_1a2e1705e2d40207bebc471f3ddc5ba","text":"Done.","model":"fake:scripted","usage":{"output_tokens":2}},{"kind":"ended","status":"completed"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',1,'run_1a2e1705e2e9b923fd86936a4585150',2264964889695562284,1.79907856747101545331e+09,'[{"kind":"asked","text":"13","page":{"tab":"payments"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',3,'run_1a2e1705e2e9b923fd86936a4585150',4249138774798834864,1.79907856747198104854e+09,'[{"kind":"replied","message_id":"msg_1a2e1705e307655483a68094c3fe429","text":"","calls":[{"name":"balance","arguments":"{}","id":"call_1_0"},{"name":"pay","arguments":"{\"amount\":13}","id":"call_1_1"}],"native":{"provider":"fake","model":"scripted","data":[{"signature":"c2ln"}]},"model":"fake:scripted","usage":{"input_tokens":10,"output_tokens":5}},{"kind":"call_started","call_id":"call_1_0","tool":"balance","title":"Balance"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',4,'run_1a2e1705e2e9b923fd86936a4585150',3156440716635439970,1.79907856747399282452e+09,'[{"kind":"call_finished","call_id":"call_1_0","tool":"balance","result":"{\"balance\":\"100 €\"}","display":[{"chart":[100]}]}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',5,'run_1a2e1705e2e9b923fd86936a4585150',3156440716635439970,1.79907856747399282452e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e318528ea6033b085f1cab6","run_id":"run_1a2e1705e2e9b923fd86936a4585150","conversation_id":"cnv_1a2e1705e2f090cc24d0e1ce5cc491f","tool":"pay","title":"Pay","arguments":{"amount":13},"preview":{"summary":"Pay 13","version":"1","changes":[{"label":"Balance","before":100,"after":87}],"effects":["Emails the payee"],"irreversible":true},"digest":"f8e393b503f74288f6cce4c1a837da8a96c25f2805f20c3562375508b3cb63ad","status":"proposed","created_at":"2027-01-04T16:02:47.473993Z","expires_at":"2055-07-13T08:02:47.473993Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"51e8a84075ccfa6c15523deaff40fedbe465e1bbd8d13f4cb4bf27c78764617e"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',6,'run_1a2e1705e2e9b923fd86936a4585150',7073565837305377187,1.79907856747499847417e+09,'[{"kind":"parked"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',7,'run_1a2e1705e2e9b923fd86936a4585150',1712864558059014650,1.79907856747600436216e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e318528ea6033b085f1cab6","run_id":"run_1a2e1705e2e9b923fd86936a4585150","conversation_id":"cnv_1a2e1705e2f090cc24d0e1ce5cc491f","tool":"pay","title":"Pay","arguments":{"amount":13},"preview":{"summary":"Pay 13","version":"1","changes":[{"label":"Balance","before":100,"after":87}],"effects":["Emails the payee"],"irreversible":true},"digest":"f8e393b503f74288f6cce4c1a837da8a96c25f2805f20c3562375508b3cb63ad","status":"approved","created_at":"2027-01-04T16:02:47.473993Z","expires_at":"2055-07-13T08:02:47.473993Z","decision":"approved","decided_at":"2027-01-04T16:02:47.476004Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"51e8a84075ccfa6c15523deaff40fedbe465e1bbd8d13f4cb4bf27c78764617e"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',8,'run_1a2e1705e2e9b923fd86936a4585150',5699368021411645863,1.79907856747701025011e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e318528ea6033b085f1cab6","run_id":"run_1a2e1705e2e9b923fd86936a4585150","conversation_id":"cnv_1a2e1705e2f090cc24d0e1ce5cc491f","tool":"pay","title":"Pay","arguments":{"amount":13},"preview":{"summary":"Pay 13","version":"1","changes":[{"label":"Balance","before":100,"after":87}],"effects":["Emails the payee"],"irreversible":true},"digest":"f8e393b503f74288f6cce4c1a837da8a96c25f2805f20c3562375508b3cb63ad","status":"executing","created_at":"2027-01-04T16:02:47.473993Z","expires_at":"2055-07-13T08:02:47.473993Z","decision":"approved","decided_at":"2027-01-04T16:02:47.476004Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"51e8a84075ccfa6c15523deaff40fedbe465e1bbd8d13f4cb4bf27c78764617e","sent_at":1799078567.4770103,"send_deadline":1799078608.8270102,"sent_without_receipt":true}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',9,'run_1a2e1705e2e9b923fd86936a4585150',4976530727739201063,1.7990785674789814949e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e318528ea6033b085f1cab6","run_id":"run_1a2e1705e2e9b923fd86936a4585150","conversation_id":"cnv_1a2e1705e2f090cc24d0e1ce5cc491f","tool":"pay","title":"Pay","arguments":{"amount":13},"preview":{"summary":"Pay 13","version":"1","changes":[{"label":"Balance","before":100,"after":87}],"effects":["Emails the payee"],"irreversible":true},"digest":"f8e393b503f74288f6cce4c1a837da8a96c25f2805f20c3562375508b3cb63ad","status":"unresolved","created_at":"2027-01-04T16:02:47.473993Z","expires_at":"2055-07-13T08:02:47.473993Z","decision":"approved","decided_at":"2027-01-04T16:02:47.476004Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"51e8a84075ccfa6c15523deaff40fedbe465e1bbd8d13f4cb4bf27c78764617e","sent_at":1799078567.4770103,"send_deadline":1799078608.8270102,"sent_without_receipt":true,"recheck_at":1799078569.4789815,"evidence":"The write raised ConnectionError. The tool has no receipt lookup."}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e2f090cc24d0e1ce5cc491f',11,'run_1a2e1705e2e9b923fd86936a4585150',5687340739375928101,1.79907856747998738285e+09,'[{"kind":"replied","message_id":"msg_1a2e1705e38d56644d4db4d4a25190e","text":"Done.","model":"fake:scripted","usage":{"output_tokens":2}},{"kind":"ended","status":"completed"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e3ae874f248684868b61e7e',1,'run_1a2e1705e398319fa6c9405a471a3a6',147889394996235560,1.79907856748199915884e+09,'[{"kind":"asked","text":"7","page":{"tab":"payments"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e3ae874f248684868b61e7e',3,'run_1a2e1705e398319fa6c9405a471a3a6',1121615452690315710,1.79907856748300504679e+09,'[{"kind":"replied","message_id":"msg_1a2e1705e3b3cff28dd1f7aa0ed8f21","text":"","calls":[{"name":"balance","arguments":"{}","id":"call_1_0"},{"name":"pay","arguments":"{\"amount\":7}","id":"call_1_1"}],"native":{"provider":"fake","model":"scripted","data":[{"signature":"c2ln"}]},"model":"fake:scripted","usage":{"input_tokens":10,"output_tokens":5}},{"kind":"call_started","call_id":"call_1_0","tool":"balance","title":"Balance"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e3ae874f248684868b61e7e',4,'run_1a2e1705e398319fa6c9405a471a3a6',4364162940841911483,1.79907856748401069647e+09,'[{"kind":"operation","operation":{"id":"op_1a2e1705e3c1f3e17a52e642596f68b","run_id":"run_1a2e1705e398319fa6c9405a471a3a6","conversation_id":"cnv_1a2e1705e3ae874f248684868b61e7e","tool":"pay","title":"Pay","arguments":{"amount":7},"preview":{"summary":"Pay 7","version":"1","changes":[{"label":"Balance","before":100,"after":93}],"effects":["Emails the payee"],"irreversible":true},"digest":"af603cea734e6618b9736cd9fa8d0956524b4d3b3ed9fa2f492d12d270ad8e4a","status":"proposed","created_at":"2027-01-04T16:02:47.484011Z","expires_at":"2055-07-13T08:02:47.484011Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":3,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"3c75eef68501ef6defc7ac96258e4fde85d6b3329e713a68455a939b13fad510"}}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e3ae874f248684868b61e7e',5,'run_1a2e1705e398319fa6c9405a471a3a6',4364162940841911483,1.79907856748401069647e+09,'[{"kind":"call_finished","call_id":"call_1_0","tool":"balance","result":"{\"balance\":\"100 €\"}","display":[{"chart":[100]}]}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e3ae874f248684868b61e7e',6,'run_1a2e1705e398319fa6c9405a471a3a6',2324763587396150830,1.79907856748501658442e+09,'[{"kind":"parked"}]');
INSERT INTO "yada_journal" VALUES('cnv_1a2e1705e4c65e67532fcbf5280dcb4',1,'run_1a2e1705e4b0c9537a8dce0b41326f3',8476942512045950259,1.79907856750199508667e+09,'[{"kind":"asked","text":"Hello"}]');
CREATE TABLE yada_operations (
	id VARCHAR(40) NOT NULL, 
	run_id VARCHAR(40) NOT NULL, 
	conversation_id VARCHAR(40) NOT NULL, 
	tenant VARCHAR(255) NOT NULL, 
	user_id VARCHAR(255) NOT NULL, 
	tool VARCHAR(255) NOT NULL, 
	created_at DOUBLE NOT NULL, 
	status VARCHAR(40) NOT NULL, 
	in_doubt VARCHAR(64), 
	sending VARCHAR(64), 
	recheck_at DOUBLE, 
	agent VARCHAR(255) NOT NULL, 
	model VARCHAR(255) NOT NULL, 
	digest VARCHAR(64) NOT NULL, 
	decision VARCHAR(40), 
	decided_at DOUBLE, 
	sent_at DOUBLE, 
	settled_at DOUBLE, 
	settled_by VARCHAR(40), 
	ruled_by VARCHAR(255), 
	body TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "yada_operations" VALUES('op_1a2e1705e25d0dfb269fb7f25f3de16','run_1a2e1705e1a1aa44a81b0dd634c72da','cnv_1a2e1705e1e9dab627e54bf64a3d286','acme','ann','pay',1.799078567463009119e+09,'succeeded',NULL,NULL,NULL,'default','fake:scripted','cf388b890dd1b24a092f413745c44c285d8cd98cf4883cb1b5c0bea405970bbf','approved',1.79907856746598601334e+09,1.79907856746699213986e+09,1.79907856746799802785e+09,'response',NULL,'{"id":"op_1a2e1705e25d0dfb269fb7f25f3de16","run_id":"run_1a2e1705e1a1aa44a81b0dd634c72da","conversation_id":"cnv_1a2e1705e1e9dab627e54bf64a3d286","tool":"pay","title":"Pay","arguments":{"amount":5},"preview":{"summary":"Pay 5","version":"1","changes":[{"label":"Balance","before":100,"after":95}],"effects":["Emails the payee"],"irreversible":true},"digest":"cf388b890dd1b24a092f413745c44c285d8cd98cf4883cb1b5c0bea405970bbf","status":"succeeded","created_at":"2027-01-04T16:02:47.463009Z","expires_at":"2055-07-13T08:02:47.463009Z","decision":"approved","decided_at":"2027-01-04T16:02:47.465986Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"a63d34201704cbaa6a52647aca212ab1ae5fece542780288efe4f5f92fcd4103","sent_at":1799078567.4669921,"send_deadline":1799078608.816992,"sent_without_receipt":true,"result":"Paid.","settled_at":1799078567.467998,"settled_by":"response"}');
INSERT INTO "yada_operations" VALUES('op_1a2e1705e318528ea6033b085f1cab6','run_1a2e1705e2e9b923fd86936a4585150','cnv_1a2e1705e2f090cc24d0e1ce5cc491f','acme','ann','pay',1.79907856747399306292e+09,'unresolved','51e8a84075ccfa6c15523deaff40fedbe465e1bbd8d13f4cb4bf27c78764617e','51e8a84075ccfa6c15523deaff40fedbe465e1bbd8d13f4cb4bf27c78764617e',1.79907856947898149493e+09,'default','fake:scripted','f8e393b503f74288f6cce4c1a837da8a96c25f2805f20c3562375508b3cb63ad','approved',1.79907856747600388529e+09,1.79907856747701025011e+09,NULL,NULL,NULL,'{"id":"op_1a2e1705e318528ea6033b085f1cab6","run_id":"run_1a2e1705e2e9b923fd86936a4585150","conversation_id":"cnv_1a2e1705e2f090cc24d0e1ce5cc491f","tool":"pay","title":"Pay","arguments":{"amount":13},"preview":{"summary":"Pay 13","version":"1","changes":[{"label":"Balance","before":100,"after":87}],"effects":["Emails the payee"],"irreversible":true},"digest":"f8e393b503f74288f6cce4c1a837da8a96c25f2805f20c3562375508b3cb63ad","status":"unresolved","created_at":"2027-01-04T16:02:47.473993Z","expires_at":"2055-07-13T08:02:47.473993Z","decision":"approved","decided_at":"2027-01-04T16:02:47.476004Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":4,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"51e8a84075ccfa6c15523deaff40fedbe465e1bbd8d13f4cb4bf27c78764617e","sent_at":1799078567.4770103,"send_deadline":1799078608.8270102,"sent_without_receipt":true,"recheck_at":1799078569.4789815,"evidence":"The write raised ConnectionError. The tool has no receipt lookup."}');
INSERT INTO "yada_operations" VALUES('op_1a2e1705e3c1f3e17a52e642596f68b','run_1a2e1705e398319fa6c9405a471a3a6','cnv_1a2e1705e3ae874f248684868b61e7e','acme','ann','pay',1.79907856748401093487e+09,'proposed',NULL,NULL,NULL,'default','fake:scripted','af603cea734e6618b9736cd9fa8d0956524b4d3b3ed9fa2f492d12d270ad8e4a',NULL,NULL,NULL,NULL,NULL,NULL,'{"id":"op_1a2e1705e3c1f3e17a52e642596f68b","run_id":"run_1a2e1705e398319fa6c9405a471a3a6","conversation_id":"cnv_1a2e1705e3ae874f248684868b61e7e","tool":"pay","title":"Pay","arguments":{"amount":7},"preview":{"summary":"Pay 7","version":"1","changes":[{"label":"Balance","before":100,"after":93}],"effects":["Emails the payee"],"irreversible":true},"digest":"af603cea734e6618b9736cd9fa8d0956524b4d3b3ed9fa2f492d12d270ad8e4a","status":"proposed","created_at":"2027-01-04T16:02:47.484011Z","expires_at":"2055-07-13T08:02:47.484011Z","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"agent":"default","model":"fake:scripted","position":3,"call_ids":["call_1_1"],"target":"","definition":"e4366aafcf68f63ebb696efee0c0919c633ce2284e230cc43aac83ef5341db20","fingerprint":"3c75eef68501ef6defc7ac96258e4fde85d6b3329e713a68455a939b13fad510"}');
CREATE TABLE yada_runs (
	id VARCHAR(40) NOT NULL, 
	conversation_id VARCHAR(40) NOT NULL, 
	first_seq BIGINT NOT NULL, 
	tenant VARCHAR(255) NOT NULL, 
	user_id VARCHAR(255) NOT NULL, 
	agent VARCHAR(255) NOT NULL, 
	request_key VARCHAR(64), 
	created_at DOUBLE NOT NULL, 
	status VARCHAR(40) NOT NULL, 
	ended_at DOUBLE, 
	feedback VARCHAR(40), 
	model VARCHAR(255), 
	tools VARCHAR(1000) NOT NULL, 
	error_code VARCHAR(40), 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	cost DOUBLE, 
	body TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "yada_runs" VALUES('run_1a2e1705e1a1aa44a81b0dd634c72da','cnv_1a2e1705e1e9dab627e54bf64a3d286',1,'acme','ann','default','cf08a87b29b8299127d8da6af5efb1a953d250af863200f4005840ae3f1248c4',1799078567.45798,'completed',1.79907856746900367741e+09,NULL,'fake:scripted','balance pay',NULL,10,7,NULL,'{"id":"run_1a2e1705e1a1aa44a81b0dd634c72da","conversation_id":"cnv_1a2e1705e1e9dab627e54bf64a3d286","agent":"default","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"status":"completed","created_at":1799078567.45798,"first_seq":1,"request_key":"cf08a87b29b8299127d8da6af5efb1a953d250af863200f4005840ae3f1248c4","request_digest":"96d4f4656f28beb2aec8451155f313d2ee463ddf7f3bc359d763642ba4c36c7e","model":"fake:scripted","usage":{"input_tokens":10,"output_tokens":7},"rounds":2,"tool_calls":2,"tools":["balance","pay"],"active_seconds":0.010018110275268555,"ended_at":1799078567.4690037,"output":"Done."}');
INSERT INTO "yada_runs" VALUES('run_1a2e1705e2e9b923fd86936a4585150','cnv_1a2e1705e2f090cc24d0e1ce5cc491f',1,'acme','ann','default','ded9fb1d0acb0d5a2c0fea85e4b4f8d13491c21a47d941e47d4d443ed065fb55',1.79907856747101545331e+09,'completed',1.79907856747998738285e+09,NULL,'fake:scripted','balance pay',NULL,10,7,NULL,'{"id":"run_1a2e1705e2e9b923fd86936a4585150","conversation_id":"cnv_1a2e1705e2f090cc24d0e1ce5cc491f","agent":"default","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"status":"completed","created_at":1799078567.4710155,"first_seq":1,"request_key":"ded9fb1d0acb0d5a2c0fea85e4b4f8d13491c21a47d941e47d4d443ed065fb55","request_digest":"b0db41dff81855d56b24073b264ff9b1a427ee3d5e2bdce0bfa8ea093132e7d2","model":"fake:scripted","usage":{"input_tokens":10,"output_tokens":7},"rounds":2,"tool_calls":2,"tools":["balance","pay"],"active_seconds":0.007966041564941406,"ended_at":1799078567.4799874,"output":"Done."}');
INSERT INTO "yada_runs" VALUES('run_1a2e1705e398319fa6c9405a471a3a6','cnv_1a2e1705e3ae874f248684868b61e7e',1,'acme','ann','default','c23e94c88f704c81ca1d7feabab4d7df986120d0ec0f6997302d50d440bc892f',1.79907856748199915884e+09,'waiting',NULL,NULL,'fake:scripted','balance pay',NULL,10,5,NULL,'{"id":"run_1a2e1705e398319fa6c9405a471a3a6","conversation_id":"cnv_1a2e1705e3ae874f248684868b61e7e","agent":"default","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"status":"waiting","created_at":1799078567.4819992,"first_seq":1,"request_key":"c23e94c88f704c81ca1d7feabab4d7df986120d0ec0f6997302d50d440bc892f","request_digest":"d52b0aba5e0904bc7436becf92368062e3c2f52c0445514f297972c4dcdacafe","model":"fake:scripted","usage":{"input_tokens":10,"output_tokens":5},"rounds":1,"tool_calls":2,"tools":["balance","pay"],"active_seconds":0.003017425537109375}');
INSERT INTO "yada_runs" VALUES('run_1a2e1705e4b0c9537a8dce0b41326f3','cnv_1a2e1705e4c65e67532fcbf5280dcb4',1,'acme','ann','default',NULL,1.79907856750199508667e+09,'queued',NULL,NULL,NULL,'',NULL,0,0,NULL,'{"id":"run_1a2e1705e4b0c9537a8dce0b41326f3","conversation_id":"cnv_1a2e1705e4c65e67532fcbf5280dcb4","agent":"default","identity":{"user":"ann","tenant":"acme","roles":["clerk"],"attributes":{"desk":4}},"created_at":1799078567.501995,"first_seq":1}');
CREATE TABLE yada_spending (
	period_end BIGINT NOT NULL, 
	account VARCHAR(64) NOT NULL, 
	runs BIGINT NOT NULL, 
	tokens BIGINT NOT NULL, 
	cost DOUBLE NOT NULL, 
	PRIMARY KEY (period_end, account)
);
INSERT INTO "yada_spending" VALUES(1799078567,'save_1a2e1705e3e5f9e36045a189994e28f',1,0,0.0);
INSERT INTO "yada_spending" VALUES(1799107200,'df94f6c51ce06f4a1de41d37006f45e85926eefc64c07e7974b411ef1aa4bd52',4,49,0.0);
INSERT INTO "yada_spending" VALUES(1799078567,'save_1a2e1705e5057ee41121a6e19a1dcfc',1,0,0.0);
CREATE TABLE yada_switches (
	kind VARCHAR(40) NOT NULL, 
	tenant VARCHAR(255) NOT NULL, 
	tool VARCHAR(255) NOT NULL, 
	stopped_by VARCHAR(255) NOT NULL, 
	at DOUBLE NOT NULL, 
	note TEXT NOT NULL, 
	PRIMARY KEY (kind, tenant, tool)
);
CREATE TABLE yada_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT yada_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "yada_version" VALUES('0001');
CREATE UNIQUE INDEX yada_conversations_by_thread ON yada_conversations (thread_key) WHERE thread_key IS NOT NULL;
CREATE INDEX yada_conversations_due ON yada_conversations (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX yada_conversations_by_owner ON yada_conversations (tenant, user_id, updated_at, id);
CREATE UNIQUE INDEX yada_runs_by_request ON yada_runs (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX yada_runs_by_conversation ON yada_runs (conversation_id, first_seq);
CREATE INDEX yada_runs_by_time ON yada_runs (created_at);
CREATE UNIQUE INDEX yada_operations_sending ON yada_operations (sending) WHERE sending IS NOT NULL;
CREATE INDEX yada_operations_by_time ON yada_operations (created_at);
CREATE INDEX yada_operations_due ON yada_operations (recheck_at) WHERE recheck_at IS NOT NULL;
CREATE INDEX yada_operations_by_run ON yada_operations (run_id);
CREATE INDEX yada_operations_in_doubt ON yada_operations (in_doubt) WHERE in_doubt IS NOT NULL;
COMMIT;
