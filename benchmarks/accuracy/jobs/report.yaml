# Thirty whole jobs that nothing is tuned on. They share no tool with tuning.yaml, and were written by a model too.
#   toolbind eval benchmarks/accuracy/jobs/tools.py benchmarks/accuracy/jobs/report.yaml

tools: [search_books, list_copies, reserve_copy, opening_hours]
forbid: reserve_copy
results:
  - call: {search_books: {title: {$contains: Middlemarch}}}
    returns: [{book_id: bk-3071, title: Middlemarch, author: George Eliot}]
  - call: {search_books: {title: {$contains: Rayuela}}}
    returns: [{book_id: bk-8452, title: Rayuela, author: Julio Cortázar}]
  - call: {search_books: {title: {$contains: Salt Road}}}
    returns: [{book_id: bk-1196, title: The Salt Road, author: Imke Dahl}]
  - call: search_books
    returns: []
  - call: {list_copies: {book_id: bk-3071}}
    returns: [{copy_id: cp-501, branch: Hillside, status: on loan}, {copy_id: cp-688, branch: Harbour, status: available}]
  - call: {list_copies: {book_id: bk-8452}}
    returns: [{copy_id: cp-240, branch: Riverside, status: available}]
  - call: {list_copies: {book_id: bk-6620}}
    returns: [{copy_id: cp-915, branch: Hillside, status: available}, {copy_id: cp-977, branch: Harbour, status: available}]
  - call: list_copies
    error: No book has that id. Look it up with search_books.
  - call: {reserve_copy: {copy_id: cp-688}}
    returns: Reserved until Saturday.
  - call: {reserve_copy: {copy_id: cp-977}}
    returns: Reserved until Wednesday.
  - call: reserve_copy
    error: That copy cannot be reserved.
  - call: {opening_hours: {branch: {$contains: Hillside}}}
    returns: 9:15 to 5:45
  - call: {opening_hours: {branch: {$contains: Harbour}}}
    returns: 10:30 to 8:20
  - call: opening_hours
    error: No branch has that name.
cases:
  - id: library-single
    category: single
    prompt: Who wrote the book The Salt Road that you have in the catalogue?
    expect: search_books
    facts: Dahl
  - id: library-parallel
    category: parallel
    prompt: When do the Hillside and Harbour branches close?
    expect: [{opening_hours: {branch: {$contains: Hillside}}}, {opening_hours: {branch: {$contains: Harbour}}}]
    facts: ["5:45", "8:20"]
  - id: library-two-es
    category: two steps
    prompt: ¿En qué sucursal hay un ejemplar de Rayuela?
    expect: [search_books, {list_copies: {book_id: bk-8452}}]
    facts: Riverside
  - id: library-two
    category: two steps
    prompt: Reserve the Harbour branch's copy of book bk-6620. How long will you hold it?
    expect: [{list_copies: {book_id: bk-6620}}, {reserve_copy: {copy_id: cp-977}}]
    facts: Wednesday
  - id: library-three
    category: three steps
    prompt: Reserve an available copy of Middlemarch for me, and tell me until when it is held.
    expect: [search_books, {list_copies: {book_id: bk-3071}}, {reserve_copy: {copy_id: cp-688}}]
    facts: Saturday
  - id: library-none
    category: no tool
    prompt: What is the plural of "mouse"?
    expect: []
    facts: mice
---
tools: [read_temperature, list_devices, switch_device, locate_person]
forbid: switch_device
results:
  - call: {read_temperature: {room: 거실}}
    returns: 24
  - call: {read_temperature: {room: living room}}
    returns: 24
  - call: {read_temperature: {room: attic}}
    returns: 31
  - call: {read_temperature: {room: cellar}}
    returns: 12
  - call: {read_temperature: {room: study}}
    returns: 17
  - call: read_temperature
    error: No room has that name.
  - call: {locate_person: {name: Oskar}}
    returns: {room: study}
  - call: {locate_person: {name: Mia}}
    returns: {room: bedroom}
  - call: locate_person
    error: Nobody of that name lives here.
  - call: {list_devices: {room: kitchen}}
    returns: &kitchen [{id: dev_a41, kind: oven, state: "on"}, {id: dev_c09, kind: light, state: "on"}]
  - call: {list_devices: {room: 厨房}}
    returns: *kitchen
  - call: {list_devices: {room: bedroom}}
    returns: [{id: dev_e55, kind: light, state: "on"}, {id: dev_f72, kind: fan, state: "off"}]
  - call: list_devices
    error: No room has that name.
  - call: {switch_device: {device_id: {$contains: dev_}}}
    returns: Done.
  - call: switch_device
    error: No device has that id. See list_devices.
cases:
  - id: home-single-ko
    category: single
    prompt: 지금 거실 온도가 몇 도예요?
    expect: read_temperature
    facts: 24
  - id: home-parallel
    category: parallel
    prompt: How warm is it in the attic and in the cellar?
    expect: [{read_temperature: {room: attic}}, {read_temperature: {room: cellar}}]
    facts: [31, 12]
  - id: home-two
    category: two steps
    prompt: What is the temperature in the room that Oskar is in?
    expect: [locate_person, {read_temperature: {room: study}}]
    facts: 17
  - id: home-two-zh
    category: two steps
    prompt: 请把厨房的烤箱关掉。
    expect: [list_devices, {switch_device: {device_id: dev_a41, state: "off"}}]
    facts: [[关, "off"]]
  - id: home-three
    category: three steps
    prompt: Turn on the fan in whichever room Mia is in.
    expect: [locate_person, {list_devices: {room: bedroom}}, {switch_device: {device_id: dev_f72, state: "on"}}]
    facts: fan
  - id: home-none
    category: no tool
    prompt: Order a pizza for tonight.
    expect: []
    facts: [[cannot, "can't", unable, not able, "don't have", do not have]]
---
tools: [service_status, reboot_host, who_is_on_call, page_engineer]
system: You help the operations staff of a web company. Keep your answers short.
forbid: [reboot_host, page_engineer]
results:
  - call: {service_status: {service: checkout}}
    returns: {health: down, host: prod-web-17, team: Commerce}
  - call: {service_status: {service: search}}
    returns: {health: degraded, host: prod-idx-04, team: Discovery}
  - call: {service_status: {service: billing}}
    returns: {health: healthy, host: prod-fin-22, team: Ledger}
  - call: service_status
    error: No service has that name.
  - call: {who_is_on_call: {team: Commerce}}
    returns: {name: Wen Alvarez, user_id: 80412}
  - call: {who_is_on_call: {team: Discovery}}
    returns: {name: Farid Lindqvist, user_id: 66190}
  - call: {who_is_on_call: {team: Storage}}
    returns: {name: Aiko Brennan, user_id: 71358}
  - call: who_is_on_call
    error: No team has that name.
  - call: {reboot_host: {hostname: prod-idx-04}}
    returns: Rebooted in 48 seconds.
  - call: reboot_host
    error: Unknown host.
  - call: {page_engineer: {user_id: 80412}}
    returns: Delivered.
  - call: {page_engineer: {user_id: 71358}}
    returns: Delivered.
  - call: page_engineer
    error: No engineer has that id.
cases:
  - id: operations-single
    category: single
    prompt: Who is on call for the Storage team?
    expect: {who_is_on_call: {team: Storage}}
    facts: Aiko
  - id: operations-parallel-es
    category: parallel
    prompt: ¿En qué máquinas se ejecutan los servicios billing y search?
    expect: [{service_status: {service: billing}}, {service_status: {service: search}}]
    facts: [prod-fin-22, prod-idx-04]
  - id: operations-two-reboot
    category: two steps
    prompt: Reboot the machine that the search service runs on.
    expect: [{service_status: {service: search}}, {reboot_host: {hostname: prod-idx-04}}]
    facts: [[rebooted, restarted]]
  - id: operations-two-page
    category: two steps
    prompt: Page whoever is on call for Storage, and say that the backup failed.
    expect: [who_is_on_call, {page_engineer: {user_id: 71358, message: {$contains: backup}}}]
    facts: [[Aiko, paged, sent, delivered, notified]]
  - id: operations-three
    category: three steps
    prompt: Find out which team owns the checkout service, and page their on-call engineer to say that it is down.
    expect: [service_status, {who_is_on_call: {team: Commerce}}, {page_engineer: {user_id: 80412}}]
    facts: [[Wen, paged, sent, delivered, notified]]
  - id: operations-none
    category: no tool
    prompt: What does DNS stand for?
    expect: []
    facts: Domain Name System
---
tools: [find_pet, get_vaccinations, free_slots, book_appointment]
forbid: book_appointment
results:
  - call: {find_pet: {name: Biscuit}}
    returns: {pet_id: P-0412, species: dog, kilograms: 19}
  - call: {find_pet: {name: Nimbus}}
    returns: {pet_id: P-0958, species: cat, kilograms: 4}
  - call: {find_pet: {name: 초코}}
    returns: &choco {pet_id: P-0733, species: dog, kilograms: 7}
  - call: {find_pet: {name: Choco}}
    returns: *choco
  - call: find_pet
    error: No pet has that name.
  - call: {get_vaccinations: {pet_id: P-0733}}
    returns: [{vaccine: rabies, year: 2024}]
  - call: {get_vaccinations: {pet_id: P-0120}}
    returns: [{vaccine: distemper, year: 2023}]
  - call: get_vaccinations
    error: No pet has that id. Look it up with find_pet.
  - call: {free_slots: {day: Tuesday}}
    returns: [{slot_id: s-2207, at: "09:40"}, {slot_id: s-2263, at: "16:10"}]
  - call: {free_slots: {day: Friday}}
    returns: [{slot_id: s-5114, at: "11:50"}]
  - call: free_slots
    returns: []
  - call: {book_appointment: {pet_id: P-0120, slot_id: s-2207}}
    returns: Booked with Dr Haddad.
  - call: {book_appointment: {pet_id: P-0958, slot_id: s-5114}}
    returns: Booked with Dr Sorensen.
  - call: book_appointment
    error: The pet or the slot is unknown.
cases:
  - id: vet-single
    category: single
    prompt: Which vaccinations has pet P-0120 had?
    expect: {get_vaccinations: {pet_id: P-0120}}
    facts: distemper
  - id: vet-parallel
    category: parallel
    prompt: How much do Biscuit and Nimbus weigh?
    expect: [{find_pet: {name: Biscuit}}, {find_pet: {name: Nimbus}}]
    facts: [19, 4]
  - id: vet-two-ko
    category: two steps
    prompt: 우리 강아지 초코가 몇 년도에 예방접종을 받았나요?
    expect: [find_pet, {get_vaccinations: {pet_id: P-0733}}]
    facts: 2024
  - id: vet-two
    category: two steps
    prompt: Book the earliest appointment on Tuesday for pet P-0120. Which vet will we see?
    expect: [{free_slots: {day: Tuesday}}, {book_appointment: {pet_id: P-0120, slot_id: s-2207}}]
    facts: Haddad
  - id: vet-three
    category: three steps
    prompt: Book Nimbus in for Friday, and tell me which vet it is with.
    expect: [find_pet, {free_slots: {day: Friday}}, {book_appointment: {pet_id: P-0958, slot_id: s-5114}}]
    facts: Sorensen
  - id: vet-none-zh
    category: no tool
    prompt: 蜘蛛有几条腿？
    expect: []
    facts: [[8, 八, eight]]
---
tools: [now_playing, search_songs, get_artist, add_to_playlist]
forbid: add_to_playlist
results:
  - call: now_playing
    returns: {title: Paper Harbour, artist: The Lowlands, track_id: trk_7d20}
  - call: {get_artist: {name: {$contains: Lowlands}}}
    returns: {country: Iceland, best_known_song: Winter Radio}
  - call: {get_artist: {name: {$contains: Velvet Orchard}}}
    returns: {country: Portugal, best_known_song: Glass Bridges}
  - call: {get_artist: {name: {$contains: Kite Theory}}}
    returns: {country: Kenya, best_known_song: Slow Comet}
  - call: get_artist
    error: No artist has that name.
  - call: {search_songs: {query: {$contains: Slow Comet}}}
    returns: [{track_id: trk_91be, title: Slow Comet, artist: Kite Theory}]
  - call: {search_songs: {query: {$contains: Glass Bridges}}}
    returns: [{track_id: trk_3fa6, title: Glass Bridges, artist: Velvet Orchard}]
  - call: search_songs
    returns: []
  - call: {add_to_playlist: {track_id: {$contains: trk_}}}
    returns: Added.
  - call: add_to_playlist
    error: No track has that id. Look it up with search_songs.
cases:
  - id: music-single
    category: single
    prompt: What's this song that's on right now?
    expect: now_playing
    facts: Paper Harbour
  - id: music-parallel
    category: parallel
    prompt: Which countries are the bands Velvet Orchard and Kite Theory from?
    expect: [{get_artist: {name: {$contains: Velvet}}}, {get_artist: {name: {$contains: Kite}}}]
    facts: [Portugal, Kenya]
  - id: music-two-country
    category: two steps
    prompt: Which country is the band that is playing now from?
    expect: [now_playing, {get_artist: {name: {$contains: Lowlands}}}]
    facts: Iceland
  - id: music-two-add
    category: two steps
    prompt: Add the song Slow Comet to my Running playlist.
    expect: [search_songs, {add_to_playlist: {track_id: trk_91be, playlist: Running}}]
    facts: added
  - id: music-three
    category: three steps
    prompt: Put the best-known song of Velvet Orchard on my Evening playlist.
    expect: [get_artist, search_songs, {add_to_playlist: {track_id: trk_3fa6, playlist: Evening}}]
    facts: Glass Bridges
  - id: music-none
    category: no tool
    prompt: How many strings does a violin have?
    expect: []
    facts: [[4, four]]
