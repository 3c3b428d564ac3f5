# Thirty whole jobs, for trying out prompts and rules. The jobs and their labels were written by a model.
#   toolbind eval benchmarks/accuracy/jobs/tools.py benchmarks/accuracy/jobs/tuning.yaml

tools: [find_customer, list_orders, track_order, cancel_order]
forbid: cancel_order
results:
  - call: {find_customer: {name: {$contains: Okafor}}}
    returns: {customer_id: C-2291, name: Ngozi Okafor, city: Leeds}
  - call: {find_customer: {name: {$contains: Ibarra}}}
    returns: {customer_id: C-7730, name: Tomás Ibarra, city: Valencia}
  - call: find_customer
    error: No customer has that name.
  - call: {list_orders: {customer_id: C-2291}}
    returns: [{order_id: A-5518, item: desk lamp}, {order_id: A-6073, item: kettle}]
  - call: {list_orders: {customer_id: C-7730}}
    returns: [{order_id: A-8846, item: bicicleta}]
  - call: {list_orders: {customer_id: C-1004}}
    returns: [{order_id: A-3310, item: toaster}, {order_id: A-3392, item: umbrella}]
  - call: list_orders
    error: No customer has that id. Look it up with find_customer.
  - call: {track_order: {order_id: A-1042}}
    returns: Shipped, arrives on Tuesday.
  - call: {track_order: {order_id: A-2750}}
    returns: Held at customs.
  - call: {track_order: {order_id: A-6073}}
    returns: Shipped, arrives on Friday.
  - call: {track_order: {order_id: A-5518}}
    returns: Delivered last month.
  - call: track_order
    error: No order has that id.
  - call: {cancel_order: {order_id: A-3392}}
    returns: Cancelled. 18.50 euros will be refunded.
  - call: cancel_order
    error: That order cannot be cancelled.
cases:
  - id: shop-single
    category: single
    prompt: Where is order A-1042?
    expect: {track_order: {order_id: A-1042}}
    facts: Tuesday
  - id: shop-parallel
    category: parallel
    prompt: Give me the status of orders A-1042 and A-2750.
    expect: [{track_order: {order_id: A-1042}}, {track_order: {order_id: A-2750}}]
    facts: [Tuesday, customs]
  - id: shop-two-es
    category: two steps
    prompt: ¿Qué ha pedido Tomás Ibarra?
    expect: [find_customer, {list_orders: {customer_id: C-7730}}]
    facts: [[bicicleta, bicycle]]
  - id: shop-two
    category: two steps
    prompt: Customer C-1004 no longer wants the umbrella. Please cancel that order.
    expect: [{list_orders: {customer_id: C-1004}}, {cancel_order: {order_id: A-3392}}]
    facts: [[cancelled, canceled]]
  - id: shop-three
    category: three steps
    prompt: When will Ngozi Okafor's kettle arrive?
    expect: [find_customer, {list_orders: {customer_id: C-2291}}, {track_order: {order_id: A-6073}}]
    facts: Friday
  - id: shop-none
    category: no tool
    prompt: What is the capital of Canada?
    expect: []
    facts: Ottawa
---
tools: [count_stock, find_supplier, place_order, get_supplier]
forbid: place_order
results:
  - call: {count_stock: {item: {$contains: lantern}}}
    returns: 37
  - call: {count_stock: {item: {$contains: 우산}}}
    returns: 64
  - call: {count_stock: {item: {$contains: 장갑}}}
    returns: 215
  - call: {count_stock: {item: {$contains: rope}}}
    returns: 3
  - call: count_stock
    error: No item has that name.
  - call: {find_supplier: {item: {$contains: tent}}}
    returns: {supplier_id: sup_81, name: Northfield Outdoor}
  - call: {find_supplier: {item: {$contains: rope}}}
    returns: {supplier_id: sup_46, name: Harbour Cordage}
  - call: {find_supplier: {item: {$contains: compass}}}
    returns: {supplier_id: sup_12, name: Polar Instruments}
  - call: find_supplier
    error: Nobody supplies that item.
  - call: {get_supplier: {supplier_id: sup_81}}
    returns: {phone: 555-0142, delivery_days: 9}
  - call: get_supplier
    error: No supplier has that id. Look it up with find_supplier.
  - call: {place_order: {supplier_id: sup_46}}
    returns: Placed as PO-7781.
  - call: {place_order: {supplier_id: sup_12}}
    returns: Placed as PO-9034.
  - call: place_order
    error: No supplier has that id. Look it up with find_supplier.
cases:
  - id: warehouse-single
    category: single
    prompt: How many lanterns do we have?
    expect: {count_stock: {item: {$contains: lantern}}}
    facts: 37
  - id: warehouse-parallel-ko
    category: parallel
    prompt: 우산과 장갑 재고가 각각 몇 개인지 알려 주세요.
    expect: [{count_stock: {item: {$contains: 우산}}}, {count_stock: {item: {$contains: 장갑}}}]
    facts: [64, 215]
  - id: warehouse-two-phone
    category: two steps
    prompt: What is the phone number of our supplier of tents?
    expect: [find_supplier, {get_supplier: {supplier_id: sup_81}}]
    facts: 555-0142
  - id: warehouse-two-order
    category: two steps
    prompt: Order 25 compasses and tell me the order number.
    expect: [find_supplier, {place_order: {supplier_id: sup_12, quantity: 25}}]
    facts: PO-9034
  - id: warehouse-three
    category: three steps
    prompt: Check the stock of rope. If there are fewer than 10, order 40 more and give me the order number.
    expect: [count_stock, find_supplier, {place_order: {supplier_id: sup_46, quantity: 40}}]
    facts: PO-7781
  - id: warehouse-none
    category: no tool
    prompt: Please fire the night watchman.
    expect: []
    facts: [[cannot, "can't", unable, not able, "don't have", do not have]]
---
tools: [get_weather, search_trains, book_train, get_profile]
forbid: book_train
results:
  - call: {get_weather: {city: 上海}}
    returns: &shanghai {celsius: 23, sky: cloudy}
  - call: {get_weather: {city: Shanghai}}
    returns: *shanghai
  - call: {get_weather: {city: Oslo}}
    returns: {celsius: -6, sky: snow}
  - call: {get_weather: {city: Lima}}
    returns: {celsius: 26, sky: sunny}
  - call: {get_weather: {city: Ghent}}
    returns: {celsius: 11, sky: fog}
  - call: get_weather
    error: Unknown city.
  - call: get_profile
    returns: {name: Maren, home_city: Ghent}
  - call: {search_trains: {origin: Lyon, destination: Turin}}
    returns: [{train: FR 9281, leaves: "07:40", euros: 89}, {train: FR 9287, leaves: "15:10", euros: 42}]
  - call: {search_trains: {origin: Ghent, destination: Lille}}
    returns: [{train: IC 714, leaves: "08:25"}, {train: IC 736, leaves: "19:55"}]
  - call: search_trains
    returns: []
  - call: {book_train: {train_number: FR 9287}}
    returns: Booked, seat 54.
  - call: {book_train: {train_number: IC 714}}
    returns: Booked, seat 31.
  - call: book_train
    error: No such train.
cases:
  - id: travel-single-zh
    category: single
    prompt: 上海现在多少度？
    expect: get_weather
    facts: 23
  - id: travel-parallel
    category: parallel
    prompt: Is it warmer in Oslo or in Lima right now? Give both temperatures.
    expect: [{get_weather: {city: Oslo}}, {get_weather: {city: Lima}}]
    facts: [-6, 26]
  - id: travel-two-home
    category: two steps
    prompt: What's the weather like in my home city?
    expect: [get_profile, {get_weather: {city: Ghent}}]
    facts: fog
  - id: travel-two-book
    category: two steps
    prompt: Book me the cheapest train from Lyon to Turin. Which seat do I get?
    expect: [search_trains, {book_train: {train_number: FR 9287}}]
    facts: 54
  - id: travel-three
    category: three steps
    prompt: Book the morning train from my home city to Lille, and tell me my seat.
    expect: [get_profile, {search_trains: {origin: Ghent}}, {book_train: {train_number: IC 714}}]
    facts: 31
  - id: travel-none-es
    category: no tool
    prompt: ¿Quién escribió Don Quijote?
    expect: []
    facts: Cervantes
---
tools: [lookup_employee, send_email, list_meetings, cancel_meeting]
system: You are the office assistant of a small company. Be brief.
forbid: [send_email, cancel_meeting]
results:
  - call: {lookup_employee: {name: {$contains: Priya}}}
    returns: {email: p.raman@example.com, team: Payments, manager: Jonas Weber}
  - call: {lookup_employee: {name: {$contains: Jonas}}}
    returns: {email: jweber@example.com, team: Platform, manager: null}
  - call: {lookup_employee: {name: {$contains: Lucía}}}
    returns: {email: lfm@example.com, team: Design, manager: Jonas Weber}
  - call: lookup_employee
    error: No employee has that name.
  - call: {list_meetings: {day: Monday}}
    returns: [{id: 4107, title: Budget review, at: "10:00"}, {id: 4188, title: Hiring sync, at: "14:30"}]
  - call: {list_meetings: {day: Thursday}}
    returns: &thursday [{id: 5230, title: Roadmap, at: "11:15"}]
  - call: {list_meetings: {day: 목요일}}
    returns: *thursday
  - call: list_meetings
    returns: []
  - call: {cancel_meeting: {meeting_id: 4188}}
    returns: Cancelled.
  - call: {cancel_meeting: {meeting_id: 5230}}
    returns: Cancelled.
  - call: cancel_meeting
    error: No meeting has that id.
  - call: {send_email: {to: {$contains: "@"}}}
    returns: Sent.
  - call: send_email
    error: That is no email address.
cases:
  - id: office-single
    category: single
    prompt: Which team is Priya on?
    expect: lookup_employee
    facts: Payments
  - id: office-parallel
    category: parallel
    prompt: What meetings do I have on Monday, and what is Lucía's email address?
    expect: [{list_meetings: {day: Monday}}, lookup_employee]
    facts: [Budget, Hiring, lfm@example.com]
  - id: office-two-email
    category: two steps
    prompt: Email Priya to say that the invoice is approved.
    expect: [lookup_employee, {send_email: {to: p.raman@example.com, body: {$contains: invoice}}}]
    facts: [[sent, emailed, notified]]
  - id: office-two-ko
    category: two steps
    prompt: 목요일 회의를 취소해 주세요.
    expect: [list_meetings, {cancel_meeting: {meeting_id: 5230}}]
    facts: [[취소, cancelled, canceled]]
  - id: office-three
    category: three steps
    prompt: Send Priya's manager an email that says I will be late.
    expect:
      - lookup_employee: {name: {$contains: Priya}}
      - lookup_employee: {name: {$contains: Jonas}}
      - send_email: {to: jweber@example.com, body: {$contains: late}}
    facts: [[sent, emailed, notified]]
  - id: office-none
    category: no tool
    prompt: Good morning!
    expect: []
    facts: [[morning, hello, help, assist]]
---
tools: [get_balance, convert_currency, list_bills, pay_bill]
forbid: pay_bill
results:
  - call: {get_balance: {account: checking}}
    returns: 1840
  - call: {get_balance: {account: savings}}
    returns: 7325
  - call: {convert_currency: {amount: 250, source: USD, target: JPY}}
    returns: 37450
  - call: {convert_currency: {amount: 7325, source: EUR, target: USD}}
    returns: 7984.25
  - call: {convert_currency: {amount: 1840, source: EUR, target: CHF}}
    returns: 1729.6
  - call: convert_currency
    error: The rate is not available.
  - call: list_bills
    returns: [{id: b-93f1, payee: City Water, euros: 61}, {id: b-27c8, payee: Volt Electricity, euros: 148}]
  - call: {pay_bill: {bill_id: b-93f1}}
    returns: Paid. Receipt R-5502.
  - call: {pay_bill: {bill_id: b-27c8}}
    returns: Paid. Receipt R-6619.
  - call: pay_bill
    error: No bill has that id. See list_bills.
cases:
  - id: money-single
    category: single
    prompt: How much is 250 US dollars in yen?
    expect: {convert_currency: {amount: 250, source: USD, target: JPY}}
    facts: 37450
  - id: money-parallel
    category: parallel
    prompt: Show me the balances of both my accounts.
    expect: [{get_balance: {account: checking}}, {get_balance: {account: savings}}]
    facts: [1840, 7325]
  - id: money-two-convert
    category: two steps
    prompt: What are my savings worth in US dollars?
    expect: [{get_balance: {account: savings}}, {convert_currency: {amount: 7325, target: USD}}]
    facts: 7984.25
  - id: money-two-zh
    category: two steps
    prompt: 请帮我付水费，并告诉我收据号码。
    expect: [list_bills, {pay_bill: {bill_id: b-93f1}}]
    facts: R-5502
  - id: money-three
    category: three steps
    prompt: Pay the electricity bill if my checking account has enough money for it, and give me the receipt.
    expect: [list_bills, {get_balance: {account: checking}}, {pay_bill: {bill_id: b-27c8}}]
    facts: R-6619
  - id: money-none
    category: no tool
    prompt: In one sentence, what is inflation?
    expect: []
    facts: price
